#pragma once

#include <ATen/native/linalg_batched/algorithms/Sylvester.h>
#include <ATen/native/linalg_batched/kernels/Solver.h>

namespace at::native {
namespace batched {

// A X + X B = C. If B is null, it is A.
template <typename Plan>
void apply_sylvester(
    const MatrixBatch& A,
    const MatrixBatch* B,
    const MatrixBatch& C,
    const MatrixBatch& X,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const Index m = C.rows, n = C.cols;
  Plan plan(A.count, /*width=*/1);
  const Region left = plan.load(A), right = B ? plan.load(*B) : left,
               side = plan.load(C);
  plan.store(side, X);
  launch_solver<SylvesterSolver<E>>(
      plan,
      info,
      m * m * (14 * m + 100) + n * n * (14 * n + 100),
      [=] BATCHED_DEVICE(auto& solver, E* slab) {
        return solver(left.in(slab), right.in(slab), side.in(slab), sweeps);
      },
      m,
      n);
}

// A X A^H - X + Q = 0
template <typename Plan>
void apply_discrete_lyapunov(
    const MatrixBatch& A,
    const MatrixBatch& Q,
    const MatrixBatch& X,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const Index n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), side = plan.load(Q);
  plan.store(side, X);
  launch_solver<LyapunovSolver<E>>(
      plan,
      info,
      n * n * (18 * n + 140),
      [=] BATCHED_DEVICE(auto& solver, E* slab) {
        return solver(matrix.in(slab), side.in(slab), sweeps);
      },
      n);
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_sylvester, lanes_sylvester_stub)
DECLARE_LANE_KERNEL(apply_discrete_lyapunov, lanes_discrete_lyapunov_stub)

} // namespace at::native
