#pragma once

#include <ATen/native/linalg_batched/algorithms/Exponential.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// The result is exp(A) if `direction` is null, and its derivative along that
// direction if not. `conjugated` takes the conjugate of A in its place.
template <typename Plan>
void apply_matrix_exp(
    const MatrixBatch& A,
    bool conjugated,
    const MatrixBatch* direction,
    const MatrixBatch& result) {
  using E = typename Plan::Entry;
  const int64_t n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A),
               slope = direction ? plan.load(*direction) : Region{},
               scratch = plan.add(
                   n, n * TaylorScheme<E>::kMatrices * (direction ? 2 : 1)),
               work = plan.add(2 * n);
  plan.store(direction ? slope : matrix, result);
  plan.launch(
      n * n * (n + 2) * (direction ? 24 : 8),
      [=] BATCHED_DEVICE(auto team, E* slab) {
        if (team.leads()) {
          if (conjugated) {
            conjugate(matrix.in(slab));
          }
          exponential(
              matrix.in(slab),
              slope.in(slab),
              scratch.in(slab),
              work.reals_in(slab));
        }
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_matrix_exp, lanes_matrix_exp_stub)

} // namespace at::native
