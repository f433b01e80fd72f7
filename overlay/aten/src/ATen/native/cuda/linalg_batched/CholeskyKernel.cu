// The Cholesky family and triangular solves: see
// Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Cholesky.h>
#include <ATen/native/linalg_batched/hooks/Triangular.h>

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {
namespace {

// Stops at the first pivot that is not positive.
template <typename AnyTeam, typename E>
__device__ __forceinline__ void
team_cholesky(AnyTeam team, Matrix<E> A, real_t<E>& info) {
  using V = real_t<E>;
  if (team.leads()) {
    info = V(0);
  }
  team.steps(A.rows, [&](int k) {
    team.sync();
    team.share(k, A.rows, [&](int i) {
      E sum = A(i, k);
      for (int p = 0; p < k; ++p) {
        sum = fnmadd(A(i, p), conj(A(k, p)), sum);
      }
      A(i, k) = select(info == V(0), sum, A(i, k));
    });
    team.sync();
    if (team.leads() && any(info == V(0))) {
      info = V(k + 1) * cholesky(A.from(k, k).top_left(A.rows - k, 1));
    }
  });
}

template <typename E>
void apply_cholesky(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info) {
  Plan<E> plan(A.count, A.rows);
  const Region factor = plan.load(A), status = plan.produce(info);
  plan.store(factor, L, Part::Lower);
  plan.launch_factorization(factor, [=] __device__(auto team, E* slab) {
    real_t<E>& first_failure = *status.reals_in(slab);
    team.factor(factor.in(slab), [&](auto workers, Matrix<E> matrix) {
      team_cholesky(workers, matrix, first_failure);
    });
  });
}

template <typename E>
void apply_cholesky_solve(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& B,
    const MatrixBatch& X) {
  Plan<E> plan(X.count, A.rows);
  const Region factor = plan.load(A), sides = plan.load(B);
  plan.store(sides, X);
  const Triangle triangle = upper ? Triangle::Upper : Triangle::Lower;
  plan.launch([=] __device__(Team team, E* slab) {
    team.columns(sides.in(slab), [&](int, Matrix<E> x) {
      cholesky_solve(factor.in(slab), triangle, x);
    });
  });
}

template <typename E>
void apply_cholesky_inverse(
    const MatrixBatch& L,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  Plan<E> plan(L.count, L.rows);
  const Region factor = plan.load(L),
               inverse = plan.produce(X, Part::HermitianLower),
               status = plan.produce(info);
  plan.launch([=] __device__(Team team, E* slab) {
    // From the diagonal down, a column depends on L's trailing block alone.
    team.columns(inverse.in(slab), [&](int j, Matrix<E> x) {
      set_identity(x.from(j, 0));
      cholesky_solve(factor.in(slab).from(j, j), Triangle::Lower, x.from(j, 0));
    });
    if (team.leads()) {
      *status.reals_in(slab) = first_zero_on_diagonal(factor.in(slab));
    }
  });
}

template <typename E>
void apply_solve_triangular(
    const MatrixBatch& A,
    TriangleFlags flags,
    const MatrixBatch& B,
    const MatrixBatch& X,
    const MatrixBatch* A_copy) {
  Plan<E> plan(X.count, A.rows);
  const Part part = conjugate_if(flags.conjugated);
  const Region T = plan.load(A), sides = plan.load(B, part);
  plan.store(sides, X, part);
  if (A_copy) {
    plan.store(T, *A_copy);
  }
  const Triangle triangle = flags.upper ? Triangle::Upper : Triangle::Lower;
  const Diagonal diagonal = flags.unit ? Diagonal::Unit : Diagonal::Stored;
  plan.launch([=] __device__(Team team, E* slab) {
    team.columns(sides.in(slab), [&](int, Matrix<E> x) {
      solve_triangular(T.in(slab), triangle, diagonal, /*transpose=*/false, x);
    });
  });
}

} // namespace
} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_cholesky_stub, apply_cholesky)
REGISTER_GPU_LANE_KERNEL(lanes_cholesky_solve_stub, apply_cholesky_solve)
REGISTER_GPU_LANE_KERNEL(lanes_cholesky_inverse_stub, apply_cholesky_inverse)
REGISTER_GPU_LANE_KERNEL(lanes_solve_triangular_stub, apply_solve_triangular)

} // namespace at::native
