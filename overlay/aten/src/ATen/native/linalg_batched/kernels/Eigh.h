#pragma once

#include <ATen/native/linalg_batched/algorithms/Eigh.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// `vectors` is null for the values alone. info is 1 for a matrix that is not
// finite, or that has not converged within `sweeps` for each value.
template <typename Plan>
void apply_eigh(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& L,
    const MatrixBatch* vectors,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const int64_t n = A.rows;
  // The sweeps find their bounds at run time, so one thread works alone.
  Plan plan(A.count, /*width=*/1);
  // The transpose is the conjugate, and has the conjugate eigenvectors.
  const Region matrix = plan.load(A.transposed(upper)),
               Q = vectors ? plan.produce(*vectors, conjugate_if(upper))
                           : Region{},
               values = plan.produce(L), status = plan.produce(info),
               work = plan.add(4 * n);
  plan.launch(
      n * n * (4 * Q.cols + n + 60), [=] BATCHED_DEVICE(auto team, E* slab) {
        if (team.leads()) {
          const auto failed = eigh(
              matrix.in(slab),
              upper,
              values.reals_in(slab),
              Q.in(slab),
              work.in(slab).data,
              sweeps);
          *status.reals_in(slab) = select(failed, V(1), V(0));
        }
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_eigh, lanes_eigh_stub)

} // namespace at::native
