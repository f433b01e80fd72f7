#pragma once

#include <ATen/native/linalg_batched/algorithms/FactorGradients.h>
#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <atomic>
#include <optional>

// The gradients of qr, pinv and lstsq: see Note [Kernels and plans]. No matrix
// A is wide.

namespace at::native {
namespace batched {

// At least one of gQ and gR is there.
template <typename Plan>
void apply_qr_backward(
    const MatrixBatch& Q,
    const MatrixBatch& R,
    const std::optional<MatrixBatch>& gQ,
    const std::optional<MatrixBatch>& gR,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t m = Q.rows, n = Q.cols;
  Plan plan(Q.count, /*width=*/1);
  const Region q = plan.load(Q), r = plan.load(R),
               gq = gQ ? plan.load(*gQ) : Region{},
               gr = gR ? plan.load(*gR) : Region{}, scratch = plan.add(n, n),
               result =
                   plan.produce(gA.transposed(), conjugate_if(is_complex_v<E>));
  plan.launch(4 * m * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      qr_gradient(
          q.in(slab),
          r.in(slab),
          gq.in(slab),
          gr.in(slab),
          scratch.in(slab),
          result.in(slab));
    }
  });
}

template <typename Plan>
void apply_pinv_backward(
    const MatrixBatch& A,
    const MatrixBatch& P,
    const MatrixBatch& gP,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t m = A.rows, n = A.cols;
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), inverse = plan.load(P),
               gradient = plan.load(gP.transposed()), K = plan.add(n, n),
               S = plan.add(n, n), T = plan.add(n, n);
  plan.store(matrix, gA);
  plan.launch(7 * m * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      conjugate(gradient.in(slab));
      pinv_gradient(
          matrix.in(slab),
          inverse.in(slab),
          gradient.in(slab),
          K.in(slab),
          S.in(slab),
          T.in(slab));
    }
  });
}

// With A = Q R and Y = inv(R^H) gX, the gradients are gB = Q Y and
// gA = (B - A X) (inv(R) Y)^H - gB X^H. That holds only at full rank, so a
// matrix that pinv might find deficient clears `valid`. It goes by the larger
// of `rcond` and pinv's default.
template <typename Plan>
void apply_lstsq_backward(
    const MatrixBatch& A,
    const MatrixBatch& B,
    const MatrixBatch& gX,
    double rcond,
    const std::optional<MatrixBatch>& gA,
    const std::optional<MatrixBatch>& gB,
    std::atomic<bool>* valid) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const int64_t m = A.rows, n = A.cols, k = B.cols;
  const double least_ratio = std::max(rcond, 2.0 * m * Precision<E>::kEps);
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A), gradient = plan.load(gX),
               sides = gA ? plan.load(B) : Region{}, of_B = plan.add(m, k),
               tau = plan.add(n), inverse = plan.add(n, n),
               solution = plan.add(n, k);
  if (gA) {
    plan.store(matrix, *gA);
  }
  if (gB) {
    plan.store(of_B, *gB);
  }
  plan.launch(m * n * (2 * n + 8 * k), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (!team.leads()) {
      return;
    }
    const Matrix<E> H = matrix.in(slab), R = H.top_left(H.cols, H.cols),
                    Y = gradient.in(slab), W = inverse.in(slab),
                    G = of_B.in(slab), X = solution.in(slab),
                    residual = sides.in(slab);
    E* const factors = tau.in(slab).data;
    qr_factor(H, factors);
    invert_triangular(R, Triangle::Upper, W);
    V of_R(0), of_W(0);
    for (Index j = 0; j < R.cols; ++j) {
      of_R = of_R + sum_of_squares(R.column(j), j + 1);
      of_W = of_W + sum_of_squares(&W(j, j), R.rows - j);
    }
    // The two norms bound the condition number.
    const V bound = sqrt(of_R) * sqrt(of_W) * V(2 * least_ratio);
    if (team.rejects(!((V(1) > bound) & (bound > V(0))), valid)) {
      return;
    }
    solve_adjoint(R, Triangle::Upper, Diagonal::Stored, Y);
    assign(G, [&](Index i, Index j) { return i < Y.rows ? Y(i, j) : E(V(0)); });
    apply_q(H, factors, H.cols, /*adjoint=*/false, G);
    if (residual.rows == 0) {
      return;
    }
    apply_q(H, factors, H.cols, /*adjoint=*/true, residual);
    assign(X, [&](Index i, Index j) {
      const E x = residual(i, j);
      residual(i, j) = E(V(0));
      return x;
    });
    apply_q(H, factors, H.cols, /*adjoint=*/false, residual);
    solve_triangular(R, Triangle::Upper, Diagonal::Stored, false, X);
    solve_triangular(R, Triangle::Upper, Diagonal::Stored, false, Y);
    update(H, Update::Negative, G, adjoint(X));
    if (H.rows > H.cols) {
      update(H, Update::Add, residual, adjoint(Y));
    }
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_qr_backward, lanes_qr_backward_stub)
DECLARE_LANE_KERNEL(apply_pinv_backward, lanes_pinv_backward_stub)
DECLARE_LANE_KERNEL(apply_lstsq_backward, lanes_lstsq_backward_stub)

} // namespace at::native
