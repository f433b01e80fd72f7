#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Lu.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Determinant.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>
#include <ATen/native/cpu/linalg_batched/LuBySize.h>

namespace at::native::batched {
namespace {

template <typename E>
using Pivots = ShortColumn<real_t<E>>;
template <typename E>
using PivotTransfer = IndexTransfer<real_t<E>, kMaxLaneSize>;

// Loads and factors every group of A, then calls finish(group, LU, pivots,
// scratch), which has `extra_scratch` entries and costs about `extra_cost`.
template <typename E, typename Finish>
void factor_groups(
    const MatrixBatch& A,
    const MatrixBatch& largest_output,
    Pivoting pivoting,
    int64_t extra_scratch,
    int64_t extra_cost,
    const Finish& finish) {
  const Transfer<E> input(A);
  const int64_t m = A.rows, n = A.cols;
  const LuBySize<E> routines(m);
  const int64_t size = scratch_size(m, n);
  const int64_t cost = m * n * (std::min(m, n) / 2 + 4) + extra_cost;
  for_each_group<E>(
      A.count, size + extra_scratch, cost, [&](Group group, E* scratch) {
        const Matrix<E> LU = scratch_matrix(scratch, m, n);
        Pivots<E> pivots;
        input.load(group, LU.data);
        routines.factor(
            LU, pivots.data(), pivoting, {A, largest_output, group});
        finish(
            group,
            LU,
            RowSwaps<real_t<E>>{pivots.data(), std::min(m, n)},
            scratch + size);
      });
}

template <typename E>
struct FactorsTransfer {
  Transfer<E> LU;
  PivotTransfer<E> pivots;

  explicit FactorsTransfer(const Factors& factors)
      : LU(factors.LU), pivots(factors.pivots) {}

  C10_ALWAYS_INLINE void
  store(Group group, Matrix<E> matrix, RowSwaps<real_t<E>> swaps) const {
    LU.store(group, matrix.data);
    pivots.store(group, swaps.pivots);
  }
};

template <typename E>
struct InfoTransfer {
  IndexTransfer<real_t<E>, 1> info;

  explicit InfoTransfer(const MatrixBatch& batch) : info(batch) {}

  C10_ALWAYS_INLINE void store(Group group, Matrix<E> LU) const {
    const real_t<E> value = first_zero_on_diagonal(LU);
    info.store(group, &value);
  }
};

// Solves for any number of right-hand sides, a panel of them at a time.
template <typename E>
class Solver {
 public:
  explicit Solver(const RightHandSides& sides)
      : sides_(sides),
        routines_(sides.B.rows),
        B_in_(sides.B, sides.B.rows),
        X_out_(sides.X, sides.B.rows) {}

  int64_t scratch() const {
    return scratch_size(sides_.B.rows, std::min(kPanel, sides_.B.cols));
  }
  int64_t cost() const {
    return sides_.B.rows * sides_.B.cols * (sides_.B.rows + 4);
  }

  C10_ALWAYS_INLINE void solve(
      Group group,
      Matrix<E> LU,
      RowSwaps<real_t<E>> swaps,
      E* scratch) const {
    for_each_panel(
        sides_.B.cols,
        scratch_matrix(scratch, LU.rows, kPanel),
        [&](int64_t j, Matrix<E> X) {
          B_in_.load(group, j, X);
          if (sides_.conjugate_B) {
            conjugate(X);
          }
          routines_.solve(LU, swaps, sides_.transpose_A, X);
          if (sides_.conjugate_X) {
            conjugate(X);
          }
          X_out_.store(group, j, X);
        });
  }

 private:
  const RightHandSides& sides_;
  LuBySize<E> routines_;
  PanelTransfer<E> B_in_, X_out_;
};

template <typename E>
void apply_lu_factor(
    const MatrixBatch& A,
    bool pivot,
    const Factors& factors,
    const MatrixBatch& info) {
  const FactorsTransfer<E> factors_out(factors);
  const InfoTransfer<E> info_out(info);
  factor_groups<E>(
      A,
      factors.LU,
      pivot ? Pivoting::ForLU : Pivoting::None,
      0,
      0,
      [&](Group group, Matrix<E> LU, auto swaps, E*) {
        factors_out.store(group, LU, swaps);
        info_out.store(group, LU);
      });
}

template <typename E>
void apply_lu(
    const MatrixBatch& A,
    const MatrixBatch* P,
    const MatrixBatch& L,
    const MatrixBatch& U) {
  using V = real_t<E>;
  // L and U are stored straight from LU, and from a 0 and a 1 that follow it.
  const int64_t m = A.rows;
  const ColumnMajorSlots slot{scratch_ld(m)};
  const int64_t zero = scratch_size(m, A.cols), one = zero + 1;
  const Transfer<E> L_out(L, [&](int64_t i, int64_t j) {
    return i > j ? slot(i, j) : i == j ? one : zero;
  });
  const Transfer<E> U_out(U, TriangleSlots{/*upper=*/true, slot.ld, zero});
  const Transfer<E> Pt_out(P ? P->transposed() : L.first_columns(0));
  factor_groups<E>(
      A,
      m > A.cols ? L : U,
      P ? Pivoting::ForLU : Pivoting::None,
      2 + scratch_size(m, m),
      4 * m * m,
      [&](Group group, Matrix<E> LU, auto swaps, E* scratch) {
        scratch[0] = E(V(0));
        scratch[1] = E(V(1));
        L_out.store(group, LU.data);
        U_out.store(group, LU.data);
        if (P) {
          const Matrix<E> Pt = scratch_matrix(scratch + 2, m, m);
          Pivots<E> order;
          swaps_as_matrix(swaps, order.data(), Pt);
          Pt_out.store(group, Pt.data);
        }
      });
}

template <typename E>
void apply_lu_solve(
    const MatrixBatch& factors,
    const MatrixBatch& swaps,
    const RightHandSides& sides,
    std::atomic<bool>& valid) {
  using V = real_t<E>;
  const FactorsTransfer<E> factors_in({factors, swaps});
  const Solver<E> solver(sides);
  const int64_t n = factors.rows;
  const int64_t size = scratch_size(n, n);
  for_each_group<E>(
      sides.X.count,
      size + solver.scratch(),
      2 * n * n + solver.cost(),
      [&](Group group, E* scratch) {
        Pivots<E> pivots;
        factors_in.pivots.load(group, pivots.data());
        V row(1), below_range(0), above_range(0), upwards(0);
        for (int64_t k = 0; k < n; ++k, row = row + V(1)) {
          below_range = larger(V(1) - pivots[k], below_range);
          above_range = larger(pivots[k] - V(n), above_range);
          upwards = larger(row - pivots[k], upwards);
        }
        if (any(larger(below_range, above_range) > V(0))) {
          valid = false;
          return;
        }
        const Matrix<E> LU = scratch_matrix(scratch, n, n);
        factors_in.LU.load(group, LU.data);
        solver.solve(
            group, LU, {pivots.data(), n, any(upwards > V(0))}, scratch + size);
      });
}

// Whether pivot j is so small beside the entries above it that it may be a
// rounded zero.
template <typename E>
mask_t<E> may_be_zero(Matrix<E> LU, int64_t j) {
  using V = real_t<E>;
  V above(0);
  for (int64_t i = 0; i < j; ++i) {
    above = larger(abs1(LU(i, j)), above);
  }
  return !(abs1(LU(j, j)) > V(64 * LU.rows * Precision<E>::kEps) * above);
}

template <typename E>
mask_t<E> may_be_singular(Matrix<E> LU) {
  auto doubtful = may_be_zero(LU, 0);
  for (int64_t j = 1; j < LU.cols; ++j) {
    doubtful = doubtful | may_be_zero(LU, j);
  }
  return doubtful;
}

template <typename E>
void apply_solve(
    const MatrixBatch& A,
    const RightHandSides& sides,
    const Factors& factors,
    const MatrixBatch& info) {
  using V = real_t<E>;
  const FactorsTransfer<E> factors_out(factors);
  const InfoTransfer<E> info_out(info);
  const Solver<E> solver(sides);
  const int64_t n = A.rows;
  factor_groups<E>(
      A,
      factors.LU,
      Pivoting::ForLU,
      std::max(solver.scratch(), sides.transpose_A ? scratch_size(n, n) : 0),
      solver.cost(),
      [&](Group group, Matrix<E> LU, auto swaps, E* scratch) {
        if (sides.transpose_A && any(may_be_singular(LU))) {
          // Equations that depend on each other are columns of A here, and
          // only rows cancel exactly. So the transpose decides.
          const Matrix<E> other = scratch_matrix(scratch, n, n);
          Pivots<E> unused;
          Transfer<E>(A.transposed()).load(group, other.data);
          LuBySize<E>(n).factor(
              other, unused.data(), Pivoting::ForU, {A, factors.LU, group});
          const auto singular = (first_zero_on_diagonal(other) > V(0)) &
              (first_zero_on_diagonal(LU) == V(0));
          for (int64_t j = 0; j < n; ++j) {
            LU(j, j) = select(singular & may_be_zero(LU, j), E(V(0)), LU(j, j));
          }
        }
        solver.solve(group, LU, swaps, scratch);
        factors_out.store(group, LU, swaps);
        info_out.store(group, LU);
      });
}

template <typename E>
void apply_inv(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info,
    bool info_of_transpose) {
  using V = real_t<E>;
  const Transfer<E> X_out(X);
  const IndexTransfer<V, 1> info_out(info);
  const int64_t n = A.rows;
  const LuBySize<E> routines(n);
  factor_groups<E>(
      A,
      X,
      Pivoting::ForLU,
      scratch_size(n, n),
      n * n * n,
      [&](Group group, Matrix<E> LU, auto swaps, E* scratch) {
        Pivots<E> order;
        // Solving A X = I keeps the residual I - A X small; getri does not.
        const Matrix<E> inverse = scratch_matrix(scratch, n, n);
        swaps_as_matrix(swaps, order.data(), inverse);
        routines.solve(LU, /*swaps=*/{}, /*transpose=*/false, inverse);

        V status = first_zero_on_diagonal(LU);
        const auto doubtful =
            info_of_transpose ? may_be_singular(LU) : V(0) > V(0);
        if (any(doubtful)) {
          // Inverting from the factors of A^T would cost swaps in every column,
          // so only these matrices pay for them. A is still whole, even if X
          // lies on it.
          Transfer<E>(A.transposed()).load(group, LU.data);
          routines.factor(LU, order.data(), Pivoting::ForU, {A, X, group});
          const V other = first_zero_on_diagonal(LU);
          const auto singular = doubtful & (other > V(0));
          fill_where(
              singular & (status == V(0)), E(V(Precision<E>::kNaN)), inverse);
          status = select(singular, other, status);
        }
        X_out.store(group, scratch);
        info_out.store(group, &status);
      });
}

// Calls finish(group, LU, pivots), and stores the factors if they are wanted.
template <typename E, typename Finish>
void factor_for_determinant(
    const MatrixBatch& A,
    const std::optional<Factors>& factors,
    const Finish& finish) {
  std::optional<FactorsTransfer<E>> factors_out;
  if (factors) {
    factors_out.emplace(*factors);
  }
  const Pivoting pivoting = factors ? Pivoting::ForLU : Pivoting::ForU;
  factor_groups<E>(
      A,
      factors ? factors->LU : A,
      pivoting,
      0,
      0,
      [&](Group group, Matrix<E> LU, auto swaps, E*) {
        finish(group, LU, swaps.pivots);
        if (factors_out) {
          factors_out->store(group, LU, swaps);
        }
      });
}

template <typename E>
void apply_det(
    const MatrixBatch& A,
    const MatrixBatch& det,
    const std::optional<Factors>& factors) {
  const Transfer<E> det_out(det);
  factor_for_determinant<E>(
      A, factors, [&](Group group, Matrix<E> LU, const real_t<E>* pivots) {
        const E value = lu_det(LU, pivots);
        det_out.store(group, &value);
      });
}

template <typename E>
void apply_slogdet(
    const MatrixBatch& A,
    const MatrixBatch& sign,
    const MatrixBatch& logabsdet,
    const std::optional<Factors>& factors) {
  const Transfer<E> sign_out(sign);
  const Transfer<real_t<E>> log_out(logabsdet);
  factor_for_determinant<E>(
      A, factors, [&](Group group, Matrix<E> LU, const real_t<E>* pivots) {
        E phase;
        real_t<E> log;
        lu_slogdet(LU, pivots, phase, log);
        sign_out.store(group, &phase);
        log_out.store(group, &log);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_lu_factor_stub, apply_lu_factor)
REGISTER_LANE_KERNEL(lanes_lu_stub, apply_lu)
REGISTER_LANE_KERNEL(lanes_lu_solve_stub, apply_lu_solve)
REGISTER_LANE_KERNEL(lanes_solve_stub, apply_solve)
REGISTER_LANE_KERNEL(lanes_inv_stub, apply_inv)
REGISTER_LANE_KERNEL(lanes_det_stub, apply_det)
REGISTER_LANE_KERNEL(lanes_slogdet_stub, apply_slogdet)

} // namespace at::native
