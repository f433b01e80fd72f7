#pragma once

#include <ATen/native/linalg_batched/algorithms/Determinant.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>
#include <ATen/native/linalg_batched/algorithms/Precision.h>
#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// The gradients of the factorizations that do not iterate, and of pinv.
// A name such as gQ is the gradient with respect to Q, and has no rows
// where there is none. Unless a function says otherwise, it may destroy its
// arguments, and S and T are scratch matrices.

namespace at::native::batched {

// B := inv(T^H) B, for a triangle T of A.
template <typename E>
BATCHED_INLINE void
solve_adjoint(Matrix<E> A, Triangle triangle, Diagonal diagonal, Matrix<E> B) {
  solve_triangular(
      A, triangle, diagonal, /*transpose=*/true, /*conjugated=*/true, B);
}

// X := the columns of weight P^T from `first` on. The weight goes in before a
// solve, since the inverse alone may overflow.
template <typename E>
BATCHED_INLINE void
weighted_swaps(const real_t<E>* order, Index first, E weight, Matrix<E> X) {
  using V = real_t<E>;
  order_as_matrix(order, first, X);
  assign(X, [&](Index i, Index j) {
    return select(real_part(X(i, j)) > V(0), weight, E(V(0)));
  });
}

// Replaces the upper triangle U by its adjugate, with no division:
//   adj [A b] = [u adj(A)  -adj(A) b]
//       [0 u]   [0          det(A)  ]
template <typename E>
BATCHED_INLINE void triangular_adjugate(Matrix<E> U) {
  E det(real_t<E>(1));
  for (Index k = 0; k < U.cols; ++k) {
    const E u = U(k, k);
    for (Index i = 0; i < k; ++i) {
      E sum(real_t<E>(0));
      for (Index j = i; j < k; ++j) {
        sum = fnmadd(U(i, j), U(j, k), sum);
        U(i, j) = U(i, j) * u;
      }
      U(i, k) = sum;
    }
    U(k, k) = det;
    det = det * u;
  }
}

// X holds weight det inv(P L U), which is weight adj(P L U) where det is a
// normal number. Elsewhere this replaces it by det(P) adj(U) inv(P L), times
// the weight, which is right at any rank. With one lane, S may be X.
template <typename E, typename V>
C10_HOST_DEVICE void mend_adjugate(
    Matrix<E> LU,
    const V* pivots,
    const V* order,
    E det,
    E weight,
    Matrix<E> X,
    Matrix<E> S) {
  const auto is_normal =
      (abs1(det) > V(Precision<E>::kMin)) & (V(Precision<E>::kInf) > abs1(det));
  if (C10_LIKELY(!any(!is_normal))) {
    return;
  }
  weighted_swaps(
      order,
      /*first=*/0,
      weight * detail::permutation_sign(pivots, LU.rows),
      S);
  solve_triangular(LU, Triangle::Lower, Diagonal::Unit, /*transpose=*/false, S);
  triangular_adjugate(LU);
  assign(X, [&](Index i, Index j) {
    E sum(V(0));
    for (Index k = i; k < LU.cols; ++k) {
      sum = fmadd(LU(i, k), S(k, j), sum);
    }
    return select(is_normal, X(i, j), sum);
  });
}

// Sets to zero what lies outside a triangle, and its diagonal if that is unit.
template <typename E>
BATCHED_INLINE void keep(Triangle triangle, Diagonal diagonal, Matrix<E> A) {
  const Index kept = diagonal == Diagonal::Stored ? 1 : 0;
  for (Index j = 0; j < A.cols; ++j) {
    const bool upper = triangle == Triangle::Upper;
    for (Index i = upper ? j + kept : 0; i < (upper ? A.rows : j + 1 - kept);
         ++i) {
      A(i, j) = E(real_t<E>(0));
    }
  }
}

// S := the transpose of gA = inv(L^H) sym(L^H gL) inv(L), where sym halves the
// lower triangle and mirrors it.
template <typename E>
BATCHED_INLINE void cholesky_gradient(Matrix<E> L, Matrix<E> gL, Matrix<E> S) {
  // A few rows at a time, the product skips the zeros of L and what is
  // mirrored.
  constexpr Index kRows = 4;
  for (Index i = 0; i < S.rows; i += kRows) {
    const Index end = i + kRows < S.rows ? i + kRows : S.rows;
    update(
        S.from(i, 0).top_left(end - i, end),
        Update::Product,
        adjoint(L.from(i, i)),
        gL.from(i, 0));
  }
  for (Index j = 0; j < S.cols; ++j) {
    for (Index i = j; i < S.rows; ++i) {
      const E half = S(i, j) * real_t<E>(0.5);
      S(j, i) = conj(half);
      S(i, j) = half;
    }
  }
  solve_adjoint(L, Triangle::Lower, Diagonal::Stored, S);
  transpose(S);
  solve_triangular(L, Triangle::Lower, Diagonal::Stored, /*transpose=*/true, S);
}

// G := gA = P inv(L^H) (strictly lower(L^H gL) + upper(gU U^H)) inv(U^H), where
// G holds gL and gU as the square matrix LU holds L and U.
template <typename E>
BATCHED_INLINE void
lu_gradient(Matrix<E> LU, RowSwaps<real_t<E>> swaps, Matrix<E> G) {
  const Index n = LU.rows;
  // Each entry takes only those below it, or to its right.
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) {
      E sum = j < i ? G(i, j) : G(i, j) * conj(LU(j, j));
      if (j < i) {
        for (Index k = i + 1; k < n; ++k) {
          sum = fmadd(conj(LU(k, i)), G(k, j), sum);
        }
      } else {
        for (Index k = j + 1; k < n; ++k) {
          sum = fmadd(G(i, k), conj(LU(j, k)), sum);
        }
      }
      G(i, j) = sum;
    }
  }
  transpose(G);
  solve_triangular(
      LU, Triangle::Upper, Diagonal::Stored, false, /*conjugated=*/true, G);
  transpose(G);
  solve_adjoint(LU, Triangle::Lower, Diagonal::Unit, G);
  swap_rows(swaps, /*undo=*/true, G);
}

// T := the adjoint of gA = (gQ + Q sym(gR R^H - Q^H gQ)) inv(R^H), where R is
// square, and sym mirrors the upper triangle.
template <typename E>
BATCHED_INLINE void qr_gradient(
    Matrix<E> Q,
    Matrix<E> R,
    Matrix<E> gQ,
    Matrix<E> gR,
    Matrix<E> S,
    Matrix<E> T) {
  if (gR.rows > 0) {
    update(S, Update::Product, gR, adjoint(R));
  }
  if (gQ.rows > 0) {
    update(
        S, gR.rows > 0 ? Update::Subtract : Update::Negative, adjoint(Q), gQ);
    assign(T, [&](Index i, Index j) { return conj(gQ(j, i)); });
  }
  for (Index j = 0; j < S.cols; ++j) {
    S(j, j) = E(real_part(S(j, j)));
    for (Index i = 0; i < j; ++i) {
      S(j, i) = conj(S(i, j));
    }
  }
  update(T, gQ.rows > 0 ? Update::Add : Update::Product, S, adjoint(Q));
  solve_triangular(R, Triangle::Upper, Diagonal::Stored, false, T);
}

// The gradient of P = pinv(A), where A is not wide. With K = P G^H, it is
//   gA = P^H (K (I - P A) - K^H) + (G^H - A K) P P^H,
// which has no square of the longer side. Gh holds G^H, and A becomes gA. P is
// destroyed. K, S and T are square.
template <typename E>
BATCHED_INLINE void pinv_gradient(
    Matrix<E> A,
    Matrix<E> P,
    Matrix<E> Gh,
    Matrix<E> K,
    Matrix<E> S,
    Matrix<E> T) {
  update(K, Update::Product, P, Gh);
  update(Gh, Update::Subtract, A, K);
  update(S, Update::Product, P, A);
  assign(T, [&](Index i, Index j) { return K(i, j) - conj(K(j, i)); });
  update(T, Update::Subtract, K, S);
  // P P^H may be out of range where the gradient is not.
  const real_t<E> scale = normalize(P, 1, 1).scale;
  assign(Gh, [&](Index i, Index j) { return Gh(i, j) * scale; });
  update(S, Update::Product, P, adjoint(P));
  update(A, Update::Product, Gh, S);
  update(A, Update::Add, adjoint(P), T);
  assign(A, [&](Index i, Index j) { return A(i, j) * scale; });
}

} // namespace at::native::batched
