// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Lu.h>

#include <ATen/native/linalg_batched/algorithms/Determinant.h>
#include <ATen/native/linalg_batched/algorithms/LuFixed.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {
namespace {

template <typename AnyTeam, typename E>
__device__ __forceinline__ void
team_lu_factor(AnyTeam team, Matrix<E> A, real_t<E>* pivots, bool pivot) {
  team.steps(A.rows < A.cols ? A.rows : A.cols, [&](int k) {
    if (team.leads()) {
      pivots[k] = detail::factor_column(A.column(k), A.rows, k, pivot);
    }
    team.sync();
    team.share(0, A.cols, [&](int j) {
      const auto no_prefetch = [] {};
      if (j < k) {
        detail::swap_row<1>(A.column(j), A.ld, A.rows, k, k + 1, pivots[k]);
      } else if (j > k) {
        detail::eliminate<1>(A, pivots, k, k + 1, j, no_prefetch);
      }
    });
    team.sync();
  });
}

template <typename AnyTeam, typename E>
__device__ __forceinline__ void team_lu_solve(
    AnyTeam team,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  if constexpr (AnyTeam::kSide == 0) {
    team.columns(
        B, [&](int, Matrix<E> x) { lu_solve(LU, swaps, transpose, x); });
  } else {
    using Fixed = FixedLu<E, AnyTeam::kSide, AnyTeam::kSide>;
    if (transpose) {
      Fixed::template solve<true>(LU.data, swaps.pivots, B.data, B.cols);
    } else {
      Fixed::template solve<false>(LU.data, swaps.pivots, B.data, B.cols);
    }
  }
}

// One kernel serves every op that factors A, which keeps the binary small. It
// fills those of the regions that have rows.
template <typename E>
struct Factorization {
  using V = real_t<E>;

  Region A, pivots, X, info, det, sign, logabsdet, Pt, order;
  bool pivot = true, transpose = false, from_identity = false;

  Factorization(Plan<E>& plan, const MatrixBatch& input)
      : A(plan.load(input)), pivots(plan.add(std::min(A.rows, A.cols))) {}

  void store(Plan<E>& plan, const Factors& factors) const {
    plan.store(A, factors.LU);
    plan.store(pivots, factors.pivots);
  }

  template <typename AnyTeam>
  __device__ __forceinline__ void operator()(AnyTeam team, E* slab) const {
    const Matrix<E> LU = A.in(slab);
    V* const rows = pivots.reals_in(slab);
    const RowSwaps<V> swaps{rows, pivots.rows};
    if (from_identity) {
      team.columns(X.in(slab), [&](int j, Matrix<E> x) {
        assign(x, [&](int64_t i, int64_t) { return E(V(i == j)); });
      });
    }
    team.factor(LU, [&](auto workers, Matrix<E> matrix) {
      team_lu_factor(workers, matrix, rows, pivot);
      team_lu_solve(workers, matrix, swaps, transpose, X.in(slab));
    });
    if (!team.leads()) {
      return;
    }
    if (info.rows) {
      *info.reals_in(slab) = first_zero_on_diagonal(LU);
    }
    if (det.rows) {
      *det.in(slab).data = lu_det(LU, rows);
    }
    if (sign.rows) {
      lu_slogdet(LU, rows, *sign.in(slab).data, *logabsdet.reals_in(slab));
    }
    if (Pt.rows) {
      swaps_as_matrix(swaps, order.reals_in(slab), Pt.in(slab));
    }
  }
};

template <typename E>
Region load_sides(Plan<E>& plan, const RightHandSides& sides) {
  const Region X = plan.load(sides.B, conjugate_if(sides.conjugate_B));
  plan.store(X, sides.X, conjugate_if(sides.conjugate_X));
  return X;
}

template <typename E>
void apply_lu_factor(
    const MatrixBatch& A,
    bool pivot,
    const Factors& factors,
    const MatrixBatch& info) {
  Plan<E> plan(A.count, std::max(A.rows, A.cols));
  Factorization<E> work(plan, A);
  work.pivot = pivot;
  work.store(plan, factors);
  work.info = plan.produce(info);
  plan.launch_factorization(work.A, work);
}

template <typename E>
void apply_lu(
    const MatrixBatch& A,
    const MatrixBatch* P,
    const MatrixBatch& L,
    const MatrixBatch& U) {
  Plan<E> plan(A.count, std::max(A.rows, A.cols));
  Factorization<E> work(plan, A);
  work.pivot = P != nullptr;
  plan.store(work.A, L, Part::UnitLower);
  plan.store(work.A, U, Part::Upper);
  if (P) {
    work.Pt = plan.produce(P->transposed());
    work.order = plan.add(A.rows);
  }
  plan.launch_factorization(work.A, work);
}

// Telling the host of a pivot out of range would mean waiting for the device.
template <typename E>
void apply_lu_solve(
    const MatrixBatch& factors,
    const MatrixBatch& swaps,
    const RightHandSides& sides,
    std::atomic<bool>& /*valid*/) {
  Plan<E> plan(sides.X.count, factors.rows);
  const Region LU = plan.load(factors), pivots = plan.load(swaps),
               X = load_sides(plan, sides);
  const bool transpose = sides.transpose_A;
  plan.launch([=] __device__(Team team, E* slab) {
    const real_t<E>* const rows = pivots.reals_in(slab);
    team.share(0, LU.rows, [&](int k) {
      CUDA_KERNEL_ASSERT(1 <= rows[k].value && rows[k].value <= LU.rows);
    });
    team_lu_solve(
        team,
        LU.in(slab),
        {rows, LU.rows, /*upwards=*/true},
        transpose,
        X.in(slab));
  });
}

template <typename E>
void apply_solve(
    const MatrixBatch& A,
    const RightHandSides& sides,
    const Factors& factors,
    const MatrixBatch& info) {
  Plan<E> plan(A.count, A.rows);
  Factorization<E> work(plan, A);
  work.X = load_sides(plan, sides);
  work.transpose = sides.transpose_A;
  work.store(plan, factors);
  work.info = plan.produce(info);
  plan.launch_factorization(work.A, work);
}

template <typename E>
void apply_inv(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info,
    bool info_of_transpose) {
  Plan<E> plan(A.count, A.rows);
  Factorization<E> work(plan, A.transposed(info_of_transpose));
  work.X = plan.produce(X);
  work.from_identity = true;
  work.transpose = info_of_transpose;
  work.info = plan.produce(info);
  plan.launch_factorization(work.A, work);
}

template <typename E>
void apply_det(
    const MatrixBatch& A,
    const MatrixBatch& det,
    const std::optional<Factors>& factors) {
  Plan<E> plan(A.count, A.rows);
  Factorization<E> work(plan, A);
  work.det = plan.produce(det);
  if (factors) {
    work.store(plan, *factors);
  }
  plan.launch_factorization(work.A, work);
}

template <typename E>
void apply_slogdet(
    const MatrixBatch& A,
    const MatrixBatch& sign,
    const MatrixBatch& logabsdet,
    const std::optional<Factors>& factors) {
  Plan<E> plan(A.count, A.rows);
  Factorization<E> work(plan, A);
  work.sign = plan.produce(sign);
  work.logabsdet = plan.produce(logabsdet);
  if (factors) {
    work.store(plan, *factors);
  }
  plan.launch_factorization(work.A, work);
}

} // namespace
} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_lu_factor_stub, apply_lu_factor)
REGISTER_GPU_LANE_KERNEL(lanes_lu_stub, apply_lu)
REGISTER_GPU_LANE_KERNEL(lanes_lu_solve_stub, apply_lu_solve)
REGISTER_GPU_LANE_KERNEL(lanes_solve_stub, apply_solve)
REGISTER_GPU_LANE_KERNEL(lanes_inv_stub, apply_inv)
REGISTER_GPU_LANE_KERNEL(lanes_det_stub, apply_det)
REGISTER_GPU_LANE_KERNEL(lanes_slogdet_stub, apply_slogdet)

} // namespace at::native
