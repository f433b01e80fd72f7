#pragma once

#include <ATen/native/linalg_batched/algorithms/LdlSolve.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <atomic>

// See Note [Kernels and plans]. A real matrix is symmetric and Hermitian at
// once, so only complex ones have code for both.

namespace at::native {
namespace batched {

template <typename Plan>
void apply_ldl_factor(
    const MatrixBatch& A,
    bool hermitian,
    const MatrixBatch& LD,
    const MatrixBatch& pivots,
    const MatrixBatch& info) {
  using E = typename Plan::Entry;
  const int64_t n = A.rows;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), rows = plan.produce(pivots),
               status = plan.produce(info),
               work = plan.add(n, BunchKaufman<false, E>::kWorkColumns);
  plan.store(matrix, LD, Part::Lower);
  plan.launch(n * n * (n / 2 + 6), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (!team.leads()) {
      return;
    }
    const Matrix<E> M = matrix.in(slab), W = work.in(slab);
    *status.reals_in(slab) = is_complex_v<E> && hermitian
        ? BunchKaufman<is_complex_v<E>, E>(M, W).factor(rows.reals_in(slab))
        : BunchKaufman<false, E>(M, W).factor(rows.reals_in(slab));
  });
}

// Clears `valid` if no factorization could have made the pivots.
template <typename Plan>
void apply_ldl_solve(
    const MatrixBatch& LD,
    const MatrixBatch& pivots,
    bool hermitian,
    const MatrixBatch& B,
    const MatrixBatch& X,
    std::atomic<bool>* valid) {
  using E = typename Plan::Entry;
  const int64_t n = LD.rows;
  Plan plan(X.count, X.cols);
  const Region factors = plan.load(LD), rows = plan.load(pivots),
               sides = plan.sides(B, X);
  plan.launch(
      n * (2 * n + 10) * B.cols, [=] BATCHED_DEVICE(auto team, E* slab) {
        real_t<E>* const steps = rows.reals_in(slab);
        const bool rejected =
            team.leads() && team.rejects(mark_pairs(steps, n), valid);
        team.sync();
        if (rejected) {
          return;
        }
        team.sides(sides, slab, [&](Matrix<E> x) {
          if (is_complex_v<E> && hermitian) {
            ldl_solve<is_complex_v<E>>(factors.in(slab), steps, x);
          } else {
            ldl_solve<false>(factors.in(slab), steps, x);
          }
        });
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_ldl_factor, lanes_ldl_factor_stub)
DECLARE_LANE_KERNEL(apply_ldl_solve, lanes_ldl_solve_stub)

} // namespace at::native
