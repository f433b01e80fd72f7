#pragma once

#include <ATen/native/linalg_batched/algorithms/NearestRotation.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// A is real. info is 1 for a matrix that is not finite, or has not converged.
template <typename Plan>
void apply_nearest_rotation(
    const MatrixBatch& A,
    const MatrixBatch& R,
    const MatrixBatch& S,
    const MatrixBatch& W,
    const MatrixBatch& info,
    int64_t sweeps) {
  using V = typename Plan::Entry;
  if constexpr (!is_complex_v<V>) {
    const int64_t n = A.rows;
    Plan plan(A.count, /*width=*/1);
    const Region matrix = plan.load(A), rotation = plan.produce(R),
                 values = plan.produce(S), right = plan.produce(W),
                 status = plan.produce(info), left = plan.add(n, n),
                 work = plan.add(4 * n);
    plan.launch(n * n * (12 * n + 120), [=] BATCHED_DEVICE(auto team, V* slab) {
      if (team.leads()) {
        const auto failed = nearest_rotation(
            matrix.in(slab),
            rotation.in(slab),
            values.reals_in(slab),
            right.in(slab),
            left.in(slab),
            work.in(slab).data,
            sweeps);
        *status.reals_in(slab) = select(failed, V(1), V(0));
      }
    });
  }
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_nearest_rotation, lanes_nearest_rotation_stub)

} // namespace at::native
