#pragma once

#include <ATen/native/linalg_batched/algorithms/ColumnPivoting.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// `order` is real, and gets the numbers of A's columns, counted from 0.
template <typename Plan>
void apply_pivoted_qr(
    const MatrixBatch& A,
    const MatrixBatch& Q,
    const MatrixBatch& R,
    const MatrixBatch& order) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const Index n = A.cols, steps = R.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), basis = plan.produce(Q),
               numbers = plan.produce(order), tau = plan.add(steps),
               exchanges = plan.add(steps);
  plan.store(matrix, R, Part::Upper);
  plan.launch(3 * A.rows * n * steps, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (!team.leads()) {
      return;
    }
    V* const pivots = exchanges.reals_in(slab);
    qr_factor_with_pivoting(matrix.in(slab), tau.in(slab).data, pivots);
    form_q(matrix.in(slab), tau.in(slab).data, steps, basis.in(slab));
    const Matrix<V> places{numbers.reals_in(slab), n, 1, n};
    assign(places, [](Index i, Index) { return V(i); });
    swap_rows(RowSwaps<V>{pivots, steps}, /*undo=*/false, places);
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_pivoted_qr, lanes_pivoted_qr_stub)

} // namespace at::native
