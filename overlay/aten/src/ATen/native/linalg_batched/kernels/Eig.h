#pragma once

#include <ATen/native/linalg_batched/algorithms/Eig.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// The plan is that of L, which is complex. `vectors` is null for the values
// alone. info is 1 for a matrix that is not finite, or that has not converged
// within `sweeps` for each value.
template <typename Plan>
void apply_eig(
    const MatrixBatch& L,
    const MatrixBatch& A,
    const MatrixBatch* vectors,
    const MatrixBatch& info,
    int64_t sweeps) {
  using C = typename Plan::Entry;
  using V = real_t<C>;
  if constexpr (is_complex_v<C>) {
    const Index n = A.rows;
    const bool is_real = !isComplexType(A.dtype);
    Plan plan(A.count, /*width=*/1);
    const Region matrix = plan.load(A), values = plan.produce(L),
                 Q = vectors ? plan.produce(*vectors) : Region{},
                 T = vectors && is_real ? plan.add(n, n) : Region{},
                 status = plan.produce(info), work = plan.add(3 * n);
    plan.launch(
        n * n * (6 * Q.cols + 4 * n + 60),
        [=] BATCHED_DEVICE(auto team, C* slab) {
          if (!team.leads()) {
            return;
          }
          const auto run = [&](auto H, auto Z, Matrix<C> triangle) {
            const auto failed =
                eig(H,
                    Z,
                    triangle,
                    values.in(slab).data,
                    Q.in(slab),
                    work.in(slab).data,
                    sweeps);
            *status.reals_in(slab) = select(failed, V(1), V(0));
          };
          if (is_real) {
            // A real matrix fills half of its region, and its basis the rest.
            const Matrix<V> H{matrix.reals_in(slab), n, n, matrix.ld};
            run(H, Matrix<V>{H.column(n), Q.rows, Q.cols, H.ld}, T.in(slab));
          } else {
            run(matrix.in(slab), Q.in(slab), matrix.in(slab));
          }
        });
  }
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_eig, lanes_eig_stub)

} // namespace at::native
