#pragma once

#include <ATen/native/linalg_batched/algorithms/TridiagonalSolve.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// info is 1 for a singular matrix.
template <typename Plan>
void apply_solve_tridiagonal(
    const MatrixBatch& lower,
    const MatrixBatch& diagonal,
    const MatrixBatch& upper,
    const MatrixBatch& B,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const Index n = diagonal.rows;
  Plan plan(B.count, B.cols);
  const Region middle = plan.load(diagonal), below = plan.load(lower),
               above = plan.load(upper), second = plan.add(n),
               swapped = plan.add(n), sides = plan.sides(B, X),
               status = plan.produce(info);
  plan.launch(n * (30 + 20 * B.cols), [=] BATCHED_DEVICE(auto team, E* slab) {
    const TridiagonalLu<E> lu{
        n,
        below.in(slab).data,
        middle.in(slab).data,
        above.in(slab).data,
        second.in(slab).data,
        swapped.reals_in(slab)};
    if (team.leads()) {
      *status.reals_in(slab) = select(lu.factor(), V(1), V(0));
    }
    team.sync();
    team.sides(sides, slab, [&](Matrix<E> some) { lu.solve(some); });
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_solve_tridiagonal, lanes_solve_tridiagonal_stub)

} // namespace at::native
