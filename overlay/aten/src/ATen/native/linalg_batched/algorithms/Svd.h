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
  const Index n = A.cols;
  const bool vectors = U.rows > 0;
  E *const tau_left = work, *const tau_right = work + n;
  for (Index k = 0; k < n; ++k) {
    tau_left[k] = triangular && k == 0 ? E(V(0)) : reduce_column(A, k);
    d[k] = real_part(A(k, k));
    if (k + 1 < n) {
      E* const v = vectors ? &W(k + 1, k + 1) : work + 2 * n;
      for (Index j = k + 1; j < n; ++j) {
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

// Makes the values positive and sorts them by gesdd's steps, in the lanes of
// Note [Reduced matrices]. e is not zero where two values share a block.
template <typename V, typename Basis, typename Exchange>
BATCHED_INLINE void order_as_lapack(
    mask_t<V> reduced,
    bool transposed,
    V* d,
    const V* e,
    Index n,
    Basis U,
    Basis W,
    const Exchange& exchange) {
  const bool divides = n > kMostUndivided;
  for (Index k = 0; k < n; ++k) {
    // The caller's right vector takes the sign, unless the value is solved
    // alone as the last one.
    const mask_t<V> alone =
        divides && k == n - 1 ? e[k - 1] == V(0) : V(n) == V(1);
    const mask_t<V> in_U = transposed ? !alone : alone;
    const V sign = select(reduced, sign_of(d[k]), V(1));
    d[k] = d[k] * sign;
    scale_column(U, k, select(in_U, sign, V(1)));
    scale_column(W, k, select(in_U, V(1), sign));
  }
  for (Index k = 0; k + 1 < n; ++k) {
    const mask_t<V> rises = reduced & (d[k + 1] > d[k]) & is_nonzero(e[k]);
    if (any(rises)) {
      swap_entries(rises, d[k], d[k + 1]);
      exchange(rises, k, k + 1);
    }
  }
  // Each of bdsqr, lasdq and bdsdc sorts in its own way.
  for (int pass = divides ? 2 : 0; pass < 3; ++pass) {
    sort_by_selection(
        reduced,
        d,
        n,
        /*descending=*/pass == 2,
        /*from_end=*/pass == 0,
        exchange);
  }
}

} // namespace detail

// bdsqr: leaves the singular values in d, falling, and turns U and W to match.
// `reduced` and `transposed` are those of SvdSigns. Returns the lanes that did
// not converge.
template <typename V, typename Basis>
BATCHED_INLINE mask_t<V> solve_bidiagonal(
    V* d,
    V* e,
    Index n,
    Basis U,
    Basis W,
    Index sweeps_for_each_value,
    mask_t<V> reduced,
    bool transposed) {
  const auto stuck =
      BidiagonalSvd<V, Basis>(d, e, n, U, W).solve(sweeps_for_each_value);
  const auto exchange = [&](auto mask, Index p, Index q) {
    swap_columns(mask, U, p, q);
    swap_columns(mask, W, p, q);
  };
  if (C10_UNLIKELY(any(reduced))) {
    detail::order_as_lapack(reduced, transposed, d, e, n, U, W, exchange);
  }
  for (Index k = 0; k < n; ++k) {
    // A negative value is made positive by negating its column of W. If there
    // is only one column, LAPACK negates that of U instead.
    scale_column(n == 1 ? U : W, k, detail::sign_of(d[k]));
    d[k] = abs1(d[k]);
  }
  sort(d, n, /*descending=*/true, exchange);
  return stuck;
}

// QR keeps the span of columns that differ in scale, which reflectors from the
// right would blur. Like MKL, the kernels take it sooner than starts_with_qr
// says.
template <typename E>
BATCHED_INLINE bool reduces_by_qr(Index rows, Index cols) {
  return is_complex_v<E> ? starts_with_qr<E>(rows, cols) : 4 * rows > 5 * cols;
}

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
    Index sweeps_for_each_value,
    const SvdSigns<real_t<E>>& signs = SvdSigns<real_t<E>>()) {
  using V = real_t<E>;
  const Index n = A.cols;
  const bool vectors = U.rows > 0, by_qr = reduces_by_qr<E>(A.rows, n);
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
    assign(B, [&](Index i, Index j) { return i > j ? E(V(0)) : A(i, j); });
  }
  detail::bidiagonalize(B, left, d, e, W, work + n, /*triangular=*/by_qr);
  const auto stuck = solve_bidiagonal(
      d, e, n, left, W, sweeps_for_each_value, signs.reduced, signs.transposed);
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
    Index sweeps_for_each_value) {
  using Signs = SvdSigns<real_t<E>>;
  const Signs signs =
      U.rows > 0 ? svd_signs_of(columns_of(A), transposed) : Signs{};
  const auto failed = svd(A, U, d, W, work, sweeps_for_each_value, signs);
  if (U.rows > 0) {
    choose_singular_vector_signs(
        signs,
        columns_of(U),
        Vectors<real_t<E>>{d, A.cols, 1, 1, 0},
        columns_of(W));
  }
  return failed;
}

} // namespace at::native::batched
