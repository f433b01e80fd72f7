#pragma once

#include <ATen/native/linalg_batched/algorithms/GeneralizedEigh.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// info is 1 for a problem that fails, for whatever cause.
template <typename Plan>
void apply_generalized_eigh(
    const MatrixBatch& A,
    const MatrixBatch& B,
    const MatrixBatch& L,
    const MatrixBatch& vectors,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const int64_t n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), metric = plan.load(B),
               Q = plan.produce(vectors), values = plan.produce(L),
               status = plan.produce(info), work = plan.add(4 * n);
  plan.launch(n * n * (7 * n + 60), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      const auto failed = generalized_eigh(
          matrix.in(slab),
          metric.in(slab),
          values.reals_in(slab),
          Q.in(slab),
          work.in(slab).data,
          sweeps);
      *status.reals_in(slab) = select(failed, V(1), V(0));
    }
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_generalized_eigh, lanes_generalized_eigh_stub)

} // namespace at::native
