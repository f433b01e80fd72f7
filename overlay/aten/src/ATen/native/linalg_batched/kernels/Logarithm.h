#pragma once

#include <ATen/native/linalg_batched/algorithms/Logarithm.h>
#include <ATen/native/linalg_batched/kernels/Solver.h>

namespace at::native {
namespace batched {

template <typename Plan>
void apply_matrix_sqrt(
    const MatrixBatch& A,
    const MatrixBatch& result,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const Index n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A);
  plan.store(matrix, result);
  launch_solver<SquareRoot<E>>(
      plan,
      info,
      n * n * (13 * n + 100),
      [=] BATCHED_DEVICE(auto& solver, E* slab) {
        return solver(matrix.in(slab), sweeps);
      },
      n);
}

// The result is log(A) if `direction` is null, and its derivative along that
// direction if not.
template <typename Plan>
void apply_matrix_log(
    const MatrixBatch& A,
    const MatrixBatch* direction,
    const MatrixBatch& result,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const Index n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A),
               slope = direction ? plan.load(*direction) : matrix;
  plan.store(slope, result);
  launch_solver<Logarithm<E>>(
      plan,
      info,
      n * n * ((direction ? 50 : 18) * n + 200),
      [=] BATCHED_DEVICE(auto& solver, E* slab) {
        return solver(matrix.in(slab), slope.in(slab), sweeps);
      },
      n,
      /*for_derivative=*/direction != nullptr);
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_matrix_sqrt, lanes_matrix_sqrt_stub)
DECLARE_LANE_KERNEL(apply_matrix_log, lanes_matrix_log_stub)

} // namespace at::native
