#pragma once

#include <ATen/native/linalg_batched/algorithms/Bidiagonal.h>
#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/algorithms/Sort.h>

namespace at::native::batched {
namespace detail {

// gebrd and orgbr: A = U B W^T, where B has the diagonal d and the
// superdiagonal e. U may be A. `work` has 2n entries, or 3n if U and W have no
// rows.
template <typename E, typename V>
BATCHED_INLINE void bidiagonalize(
    Matrix<E> A,
    Matrix<E> U,
    V* d,
    V* e,
    Matrix<E> W,
    E* work,
    bool triangular) {
  const int64_t n = A.cols;
  const bool vectors = U.rows > 0;
  E *const tau_left = work, *const tau_right = work + n;
  for (int64_t k = 0; k < n; ++k) {
    tau_left[k] = triangular && k == 0 ? E(V(0)) : reduce_column(A, k);
    d[k] = real_part(A(k, k));
    if (k + 1 < n) {
      E* const v = vectors ? &W(k + 1, k + 1) : work + 2 * n;
      for (int64_t j = k + 1; j < n; ++j) {
        v[j - k - 1] = A(k, j);
      }
      tau_right[k] = make_reflector(v, n - k - 1);
      e[k] = real_part(v[0]);
      reflect_rows(v, conj(tau_right[k]), A.from(k + 1, k + 1));
    }
  }
  if (vectors) {
    form_q(A, tau_left, n, U);
    form_bordered_q(W.from(1, 1), tau_right, W);
  }
}

} // namespace detail

// gesdd: A = U diag(d) W^T, with d falling, for A at least as tall as it is
// wide. So W is the conjugate of V. U has as many columns as A or more; for the
// values alone, U and W have no rows. Destroys A. `work` has 4n entries.
// Returns the lanes that failed, whose results are NaN.
template <typename E>
C10_HOST_DEVICE mask_t<E> svd(
    Matrix<E> A,
    Matrix<E> U,
    real_t<E>* d,
    Matrix<E> W,
    E* work,
    int64_t sweeps_for_each_value) {
  using V = real_t<E>;
  const int64_t n = A.cols;
  const bool vectors = U.rows > 0, by_qr = starts_with_qr<E>(A.rows, n);
  V* const e = reinterpret_cast<V*>(work);
  E* const tau = work + 3 * n;
  const Normalized<V> input =
      normalize(A, Precision<E>::kLarge, Precision<E>::kLarge);

  Matrix<E> B = A, left = U;
  if (by_qr) {
    qr_factor(A, tau);
    B = (vectors ? U : A).top_left(n, n);
    left = vectors ? B : U;
    set_identity(U);
    assign(B, [&](int64_t i, int64_t j) { return i > j ? E(V(0)) : A(i, j); });
  }
  detail::bidiagonalize(B, left, d, e, W, work + n, /*triangular=*/by_qr);
  const auto stuck =
      BidiagonalSvd<E>(d, e, n, left, W).solve(sweeps_for_each_value);
  for (int64_t k = 0; k < n; ++k) {
    // A negative value is made positive by negating its column of W. If there
    // is only one column, LAPACK negates that of U instead.
    scale_column(n == 1 ? left : W, k, detail::sign_of(d[k]));
    d[k] = abs1(d[k]);
  }
  sort(d, n, /*descending=*/true, [&](auto mask, int64_t p, int64_t q) {
    swap_columns(mask, left, p, q);
    swap_columns(mask, W, p, q);
  });
  if (by_qr && vectors) {
    apply_q(A, tau, n, /*adjoint=*/false, U);
  }

  const auto failed = stuck | !input.finite;
  finish(Matrix<V>{d, n, 1, n}, input.scale, failed);
  finish(U, V(1), failed);
  finish(W, V(1), failed);
  return failed;
}

// Computes the SVD with the signs of Note [Signs of vectors]. `transposed` says
// that A is the transpose of the caller's wide matrix.
template <typename E>
BATCHED_INLINE mask_t<E> signed_svd(
    Matrix<E> A,
    bool transposed,
    Matrix<E> U,
    real_t<E>* d,
    Matrix<E> W,
    E* work,
    int64_t sweeps_for_each_value) {
  const real_t<E> first_sign = first_vector_sign(columns_of(A), transposed);
  const auto failed = svd(A, U, d, W, work, sweeps_for_each_value);
  if (U.rows > 0) {
    choose_singular_vector_signs(
        first_sign,
        transposed,
        columns_of(U),
        Vectors<real_t<E>>{d, A.cols, 1, 1, 0},
        columns_of(W));
  }
  return failed;
}

} // namespace at::native::batched
