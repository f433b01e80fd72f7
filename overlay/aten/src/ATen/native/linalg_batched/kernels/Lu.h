#pragma once

#include <ATen/native/linalg_batched/kernels/LuWork.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <atomic>
#include <optional>

// The kernels of the LU family: see Note [Kernels and plans]. The arguments of
// a call have one batch shape, and none is empty. No matrix has a side above
// kMaxLaneSize, though there may be any number of right-hand sides.

namespace at::native {
namespace batched {

template <typename Plan>
Region add_sides(Plan& plan, const RightHandSides& sides) {
  return plan.sides(
      sides.B,
      sides.X,
      conjugate_if(sides.conjugate_B),
      conjugate_if(sides.conjugate_X));
}

template <typename Plan>
void apply_lu_factor(
    const MatrixBatch& A,
    bool pivot,
    const Factors& factors,
    const MatrixBatch& info) {
  Plan plan(A.count, std::max(A.rows, A.cols));
  LuWork<Plan> work(plan, A);
  work.pivoting = pivot ? Pivoting::ForLU : Pivoting::None;
  work.store(plan, factors);
  work.info = plan.produce(info);
  work.launch(plan);
}

// P is null for no pivoting.
template <typename Plan>
void apply_lu(
    const MatrixBatch& A,
    const MatrixBatch* P,
    const MatrixBatch& L,
    const MatrixBatch& U) {
  Plan plan(A.count, std::max(A.rows, A.cols));
  LuWork<Plan> work(plan, A);
  work.pivoting = P ? Pivoting::ForLU : Pivoting::None;
  plan.store(work.A, L, Part::UnitLower);
  plan.store(work.A, U, Part::Upper);
  if (P) {
    work.Pt = plan.produce(P->transposed());
  }
  work.launch(plan);
}

// A pivot that is out of range clears `valid` on the CPU, and fails an
// assertion on a GPU.
template <typename Plan>
void apply_lu_solve(
    const MatrixBatch& factors,
    const MatrixBatch& swaps,
    const RightHandSides& sides,
    std::atomic<bool>* valid) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  Plan plan(sides.X.count, sides.X.cols);
  const Region LU = plan.load(factors), pivots = plan.load(swaps),
               X = add_sides(plan, sides);
  const bool transpose = sides.transpose_A;
  plan.launch(
      factors.rows * factors.rows * sides.B.cols,
      [=] BATCHED_DEVICE(auto team, E* slab) {
        const V* const rows = pivots.reals_in(slab);
        V row(1), beyond_range(0), upwards(0);
        for (int k = 0; k < LU.rows; ++k, row = row + V(1)) {
          beyond_range = larger(
              larger(V(1) - rows[k], rows[k] - V(LU.rows)), beyond_range);
          upwards = larger(row - rows[k], upwards);
        }
        if (team.rejects(beyond_range > V(0), valid)) {
          return;
        }
        const RowSwaps<V> row_swaps{rows, LU.rows, any(upwards > V(0))};
        team.sides(X, slab, [&](Matrix<E> x) {
          solve_lu(team, LU.in(slab), row_swaps, transpose, x);
        });
      });
}

template <typename Plan>
void apply_solve(
    const MatrixBatch& A,
    const RightHandSides& sides,
    const Factors& factors,
    const MatrixBatch& info) {
  Plan plan(A.count, std::max(A.rows, sides.X.cols));
  LuWork<Plan> work(plan, A);
  work.sides = add_sides(plan, sides);
  work.solves_with_transpose = sides.transpose_A;
  work.store(plan, factors);
  work.info = plan.produce(info);
  if (sides.transpose_A) {
    // The equations are the columns of what is factored.
    work.source = plan.source(A);
    work.other = plan.spare(work.A);
  }
  work.launch(plan, sides.B.cols);
}

// `info_of_transpose` says that the op's own kernel would factor A^T. Inverting
// from those factors would cost row swaps in every column.
template <typename Plan>
void apply_inv(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info,
    bool info_of_transpose) {
  Plan plan(A.count, A.rows);
  LuWork<Plan> work(plan, A);
  work.Pt = work.inverse = plan.produce(X);
  work.info = plan.produce(info);
  if (info_of_transpose) {
    work.source = plan.source(A);
    work.other = work.inverse;
  }
  work.launch(plan, A.rows);
}

template <typename Plan>
void launch_determinant(
    Plan& plan,
    LuWork<Plan>& work,
    const std::optional<Factors>& factors) {
  work.pivoting = factors ? Pivoting::ForLU : Pivoting::ForU;
  if (factors) {
    work.store(plan, *factors);
  }
  work.launch(plan);
}

template <typename Plan>
void apply_det(
    const MatrixBatch& A,
    const MatrixBatch& det,
    const std::optional<Factors>& factors) {
  Plan plan(A.count, A.rows);
  LuWork<Plan> work(plan, A);
  work.det = plan.produce(det);
  launch_determinant(plan, work, factors);
}

template <typename Plan>
void apply_slogdet(
    const MatrixBatch& A,
    const MatrixBatch& sign,
    const MatrixBatch& logabsdet,
    const std::optional<Factors>& factors) {
  Plan plan(A.count, A.rows);
  LuWork<Plan> work(plan, A);
  work.sign = plan.produce(sign);
  work.logabsdet = plan.produce(logabsdet);
  launch_determinant(plan, work, factors);
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_lu_factor, lanes_lu_factor_stub)
DECLARE_LANE_KERNEL(apply_lu, lanes_lu_stub)
DECLARE_LANE_KERNEL(apply_lu_solve, lanes_lu_solve_stub)
DECLARE_LANE_KERNEL(apply_solve, lanes_solve_stub)
DECLARE_LANE_KERNEL(apply_inv, lanes_inv_stub)
DECLARE_LANE_KERNEL(apply_det, lanes_det_stub)
DECLARE_LANE_KERNEL(apply_slogdet, lanes_slogdet_stub)

} // namespace at::native
