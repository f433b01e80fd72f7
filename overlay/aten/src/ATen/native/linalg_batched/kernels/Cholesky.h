#pragma once

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// Whether Inf on the diagonal of a factor is a failure differs between LAPACKs.
// So apply_cholesky can give this info for it: see Note [Rescuing a matrix].
constexpr int kInfiniteDiagonal = -1;

// Reads the lower triangle of A.
template <typename Plan>
void apply_cholesky(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info,
    bool marks_infinite) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const int64_t n = A.rows;
  Plan plan(A.count, n);
  const Region matrix = plan.load(A), status = plan.produce(info);
  plan.store(matrix, L, Part::Lower);
  plan.launch_factorization(
      matrix, n * n * n / 6, [=] BATCHED_DEVICE(auto team, E* slab) {
        const Matrix<E> factor = matrix.in(slab);
        V& result = *status.reals_in(slab);
        factor_cholesky(team, factor, result);
        if (marks_infinite && team.leads()) {
          V largest(0);
          for (Index k = 0; k < factor.rows; ++k) {
            largest = larger(real_part(factor(k, k)), largest);
          }
          result = select(
              largest == V(Precision<E>::kInf), V(kInfiniteDiagonal), result);
        }
      });
}

template <typename Plan>
void apply_cholesky_solve(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& B,
    const MatrixBatch& X) {
  using E = typename Plan::Entry;
  Plan plan(X.count, X.cols);
  const Region factor = plan.load(A), sides = plan.sides(B, X);
  const Triangle triangle = upper ? Triangle::Upper : Triangle::Lower;
  plan.launch(A.rows * A.rows * B.cols, [=] BATCHED_DEVICE(auto team, E* slab) {
    team.sides(sides, slab, [&](Matrix<E> x) {
      cholesky_solve(factor.in(slab), triangle, x);
    });
  });
}

// Reads the lower triangle of L. As potri does, it forms W = inv(L), and then
// X = W^H W.
template <typename Plan>
void apply_cholesky_inverse(
    const MatrixBatch& L,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  using E = typename Plan::Entry;
  const int64_t n = L.rows;
  Plan plan(L.count, n);
  const Region matrix = plan.load(L), work = plan.add(n, n),
               status = plan.produce(info);
  plan.store(matrix, X);
  plan.launch(n * n * (n / 3 + 2), [=] BATCHED_DEVICE(auto team, E* slab) {
    const Matrix<E> A = matrix.in(slab), W = work.in(slab);
    if (team.leads()) {
      *status.reals_in(slab) = first_zero_on_diagonal(A);
    }
    team.columns(W, [&](Index j, Matrix<E> w) {
      invert_triangular(A.from(j, j), Triangle::Lower, w.from(j, 0));
    });
    team.sync();
    team.share(0, A.rows, [&](Index i) { fill_gram_row(W, i, A); });
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_cholesky, lanes_cholesky_stub)
DECLARE_LANE_KERNEL(apply_cholesky_solve, lanes_cholesky_solve_stub)
DECLARE_LANE_KERNEL(apply_cholesky_inverse, lanes_cholesky_inverse_stub)

} // namespace at::native
