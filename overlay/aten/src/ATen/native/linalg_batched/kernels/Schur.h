#pragma once

#include <ATen/native/linalg_batched/algorithms/SchurForm.h>
#include <ATen/native/linalg_batched/kernels/Solver.h>

namespace at::native {
namespace batched {

// The iteration may take `sweeps` for each value.
template <typename Plan>
void apply_schur(
    const MatrixBatch& A,
    const MatrixBatch& T,
    const MatrixBatch& Z,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const Index n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), basis = plan.produce(Z);
  plan.store(matrix, T);
  launch_solver<SchurDecomposition<E>>(
      plan,
      info,
      n * n * (10 * n + 60),
      [=] BATCHED_DEVICE(auto& solver, E* slab) {
        return solver(matrix.in(slab), basis.in(slab), sweeps);
      },
      n);
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_schur, lanes_schur_stub)

} // namespace at::native
