#pragma once

#include <ATen/native/linalg_batched/algorithms/Riccati.h>
#include <ATen/native/linalg_batched/kernels/Solver.h>

namespace at::native {
namespace batched {

// The entries have to be in double precision.
template <typename Plan>
void apply_discrete_riccati(
    const MatrixBatch& A,
    const MatrixBatch& B,
    const MatrixBatch& Q,
    const MatrixBatch& R,
    const MatrixBatch& X,
    const MatrixBatch& info,
    double rtol) {
  using E = typename Plan::Entry;
  if constexpr (std::is_same_v<typename Precision<E>::T, double>) {
    const Index n = B.rows, m = B.cols;
    Plan plan(A.count, /*width=*/1);
    const Region a = plan.load(A), b = plan.load(B), q = plan.load(Q),
                 r = plan.load(R), x = plan.produce(X);
    launch_solver<RiccatiSolver<E>>(
        plan,
        info,
        n * n * (50 * n + 200) + m * m * (m + 8 * n),
        [=] BATCHED_DEVICE(auto& solver, E* slab) {
          return solver(
              a.in(slab), b.in(slab), q.in(slab), r.in(slab), x.in(slab));
        },
        n,
        m,
        rtol);
  }
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_discrete_riccati, lanes_discrete_riccati_stub)

} // namespace at::native
