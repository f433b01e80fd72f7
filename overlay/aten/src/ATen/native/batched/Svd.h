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

// Gives column k of W the sign of x.
template <typename E>
BATCHED_INLINE void take_sign(real_t<E> x, Matrix<E> W, int64_t k) {
  using V = real_t<E>;
  const V sign = select(V(0) > x, V(-1), V(1));
  for (int64_t i = 0; i < W.rows; ++i) {
    W(i, k) = W(i, k) * sign;
  }
}

template <typename E>
BATCHED_INLINE void
sort_falling(real_t<E>* d, int64_t n, Matrix<E> U, Matrix<E> W) {
  sort(d, n, /*descending=*/true, [&](auto mask, int64_t p, int64_t q) {
    swap_columns(mask, U, p, q);
    swap_columns(mask, W, p, q);
  });
}

// Returns the lanes that did not converge.
template <typename E, typename V>
C10_HOST_DEVICE mask_t<V>
bidiagonal_svd(Matrix<E> A, Matrix<E> U, V* d, Matrix<E> W, E* work) {
  const int64_t n = A.cols;
  const bool vectors = U.rows > 0;
  E *const tau_left = work, *const tau_right = work + n;
  V* const e = reinterpret_cast<V*>(work + 2 * n);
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
    bidiagonal_sweep(block, d, e, U, W);
  });
  for (int64_t k = 0; k < n; ++k) {
    take_sign(d[k], W, k);
    d[k] = abs1(d[k]);
  }
  sort_falling(d, n, U, W);
  return stuck;
}

// Makes two columns of A orthogonal, and turns those of W with them. Returns
// whether any lane needed it.
template <typename E>
BATCHED_INLINE bool
orthogonalize(Matrix<E> A, Matrix<E> W, int64_t p, int64_t q) {
  using V = real_t<E>;
  constexpr auto kEps = Precision<E>::kEps;
  const V a = sum_of_squares(A.column(p), A.rows),
          b = sum_of_squares(A.column(q), A.rows);
  E product(V(0));
  for (int64_t i = 0; i < A.rows; ++i) {
    product = fmadd(conj(A(i, p)), A(i, q), product);
  }
  const V square = add_square(product, V(0));
  const auto turns = square >
      larger(V(16 * kEps * kEps) * a * b, V(Precision<E>::kSmallSquare));
  if (!any(turns)) {
    return false;
  }
  V g = real_part(product);
  if constexpr (is_complex_v<E>) {
    g = sqrt(square);
    const E phase = select(turns, product / g, E(V(1)));
    assign(A.from(0, q).top_left(A.rows, 1), [&](int64_t i, int64_t) {
      return A(i, q) * conj(phase);
    });
    for (int64_t i = 0; i < W.rows; ++i) {
      W(i, q) = W(i, q) * phase;
    }
  }
  const auto G =
      Rotation<V>::zeroing(away_from_zero((a - b) * V(0.5), g), g, turns);
  G.apply(A, p, q);
  G.apply(W, p, q);
  return true;
}

// One-sided Jacobi. It always converges, so the limit only ends a cycle among
// rounding errors. U comes from a QR factorization of the orthogonal columns,
// and so is orthonormal even where they are zero.
template <typename E, typename V>
C10_HOST_DEVICE void
jacobi_svd(Matrix<E> A, Matrix<E> U, V* d, Matrix<E> W, E* tau) {
  const int64_t n = A.cols;
  set_identity(W);
  bool turned = true;
  for (int64_t sweeps = 0; turned && sweeps < kMaxSweeps; ++sweeps) {
    turned = false;
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) {
        turned |= orthogonalize(A, W, p, q);
      }
    }
  }
  for (int64_t k = 0; k < n; ++k) {
    const V scale = scale_for(largest_binade(A.column(k), A.rows, V(0))),
            factor = V(1) / scale;
    V sum(0);
    for (int64_t i = 0; i < A.rows; ++i) {
      sum = add_square(A(i, k) * factor, sum);
      A(i, k) = A(i, k) + E(V(0)); // Reflectors see the sign of a zero.
    }
    d[k] = sqrt(sum) * scale;
  }
  sort_falling(d, n, A.top_left(U.rows, n), W);
  if (U.rows > 0) {
    qr_factor(A, tau);
    form_q(A, tau, n, U);
    for (int64_t k = 0; k < n; ++k) {
      take_sign(real_part(A(k, k)), W, k);
    }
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
  const Normalized<V> input = normalize(A);
  mask_t<E> failed = !input.finite;
  // Up to 4 rows Jacobi takes 20 to 50% less time, and from 6 as much or more
  // (random real matrices, AVX-512).
  if (A.rows <= 4) {
    detail::jacobi_svd(A, U, d, W, work);
  } else {
    failed = failed | detail::bidiagonal_svd(A, U, d, W, work);
  }
  finish(Matrix<V>{d, n, 1, n}, input.scale, failed);
  finish(U, V(1), failed);
  finish(W, V(1), failed);
  return failed;
}

} // namespace at::native::batched
