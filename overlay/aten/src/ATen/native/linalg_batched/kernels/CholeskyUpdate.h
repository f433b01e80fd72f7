#pragma once

#include <ATen/native/linalg_batched/algorithms/CholeskyUpdate.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// info is 1 where a downdate leaves a matrix that is not positive definite.
template <typename Plan>
void apply_cholesky_update(
    const MatrixBatch& L,
    const MatrixBatch& vectors,
    bool downdate,
    const MatrixBatch& result,
    const MatrixBatch& info) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  Plan plan(L.count, /*width=*/1);
  const Region factor = plan.load(L), columns = plan.load(vectors),
               status = plan.produce(info);
  plan.store(factor, result, Part::Lower);
  plan.launch(
      vectors.cols * L.rows * (2 * L.rows + 40),
      [=] BATCHED_DEVICE(auto team, E* slab) {
        if (!team.leads()) {
          return;
        }
        mask_t<E> failed = V(0) > V(1);
        make_diagonal_positive(factor.in(slab));
        for (Index j = 0; j < columns.cols; ++j) {
          E* const v = columns.in(slab).column(j);
          if (downdate) {
            failed = failed | subtract_from_factor(factor.in(slab), v);
          } else {
            add_to_factor(factor.in(slab), v);
          }
        }
        *status.reals_in(slab) = select(failed, V(1), V(0));
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_cholesky_update, lanes_cholesky_update_stub)

} // namespace at::native
