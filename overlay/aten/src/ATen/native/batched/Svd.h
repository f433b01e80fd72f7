#pragma once

#include <ATen/native/batched/Householder.h>
#include <ATen/native/batched/Rotations.h>

namespace at::native::batched {

// The larger singular value of [[f, g], [0, h]]. The other is |f h| over it.
template <typename V>
BATCHED_INLINE V larger_singular_value(V f, V g, V h) {
  const V sum = abs1(f) + abs1(h), gap = abs1(f) - abs1(h), square = g * g;
  return (sqrt(fmadd(sum, sum, square)) + sqrt(fmadd(gap, gap, square))) *
      V(0.5);
}

namespace detail {

// One step of Golub and Kahan: see Note [Iterating in lanes]. A block with a
// negligible diagonal entry, through which no shift would pass, takes Demmel
// and Kahan's step without a shift instead. That moves a zero to its end.
template <typename E, typename V>
BATCHED_INLINE void
bidiagonal_sweep(const Block<V>& block, V* d, V* e, Matrix<E> U, Matrix<E> W) {
  const V eps(Precision<V>::kEps);
  V top(1), least = abs1(block.c), most = larger(least, eps), place(0);
  for (int64_t k = 0; k < block.end; ++k, place = place + V(1)) {
    const auto inside = block.has(place);
    const V size = abs1(d[k]);
    top = select(place == block.first, d[k], top);
    least = select(inside & (least > size), size, least);
    most = select(inside, larger(larger(size, abs1(e[k])), most), most);
  }
  const auto shifted = least > eps * most;
  const V shift = abs1(block.a * block.c) /
      larger_singular_value(block.a, block.b, block.c);
  const V start = select(shifted, (top - shift) * (V(1) + shift / top), top);

  // Row k - 1 has (x, z) in the columns k and k + 1. Without a shift, it and
  // row k are multiples of (p, q), which is not zero even if one of them is.
  V x(0), z(0), p(0), q(0);
  place = V(0);
  for (int64_t k = 0; k < block.end; ++k, place = place + V(1)) {
    const auto inside = block.has(place), starts = place == block.first;
    const auto right = Rotation<V>::zeroing(
        select(starts, start, select(shifted, x, p)),
        select(starts, e[k], select(shifted, z, q)),
        inside);
    if (k > 0) {
      e[k - 1] = right.first(x, z);
    }
    const V diagonal = right.first(d[k], e[k]), bulge = right.s * d[k + 1];
    const V beside = select(shifted | !inside, right.second(d[k], e[k]), V(0));
    p = right.c * d[k + 1];

    const auto left = Rotation<V>::zeroing(diagonal, bulge, inside);
    d[k] = left.first(diagonal, bulge);
    x = e[k] = left.first(beside, p);
    d[k + 1] = left.second(beside, p);
    if (k + 1 < block.end) {
      q = e[k + 1];
      z = left.s * q;
      e[k + 1] = left.c * q;
    }
    right.apply(W, k, k + 1);
    left.apply(U, k, k + 1);
  }
}

} // namespace detail

// gesvd: A = U diag(d) W^T, with d falling, for A at least as tall as it is
// wide. So W is the conjugate of V. U has as many columns as A or more; for the
// values alone, U and W have no rows. Destroys A. `work` has 4n entries.
// Returns the lanes that failed, whose results are NaN.
template <typename E>
C10_HOST_DEVICE mask_t<E>
svd(Matrix<E> A, Matrix<E> U, real_t<E>* d, Matrix<E> W, E* work) {
  using V = real_t<E>;
  const int64_t n = A.cols;
  const bool vectors = U.rows > 0;
  E *const tau_left = work, *const tau_right = work + n;
  V* const e = reinterpret_cast<V*>(work + 2 * n);
  const Normalized<V> input = normalize(A);
  for (int64_t k = 0; k < n; ++k) {
    tau_left[k] = reduce_column(A, k);
    d[k] = real_part(A(k, k));
    if (k + 1 < n) {
      E* const v = vectors ? &W(k + 1, k + 1) : work + 3 * n;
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

  const auto stuck = iterate(d, e, n, [&](const Block<V>& block) {
    detail::bidiagonal_sweep(block, d, e, U, W);
  });
  for (int64_t k = 0; k < n; ++k) {
    const V sign = select(V(0) > d[k], V(-1), V(1));
    d[k] = abs1(d[k]);
    for (int64_t i = 0; i < W.rows; ++i) {
      W(i, k) = W(i, k) * sign;
    }
  }
  sort(d, n, /*descending=*/true, [&](auto mask, int64_t p, int64_t q) {
    swap_columns(mask, U, p, q);
    swap_columns(mask, W, p, q);
  });
  const auto failed = stuck | !input.finite;
  finish(Matrix<V>{d, n, 1, n}, input.scale, failed);
  finish(U, V(1), failed);
  finish(W, V(1), failed);
  return failed;
}

} // namespace at::native::batched
