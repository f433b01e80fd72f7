#pragma once

#include <ATen/native/linalg_batched/algorithms/Balance.h>
#include <ATen/native/linalg_batched/algorithms/Grading.h>
#include <ATen/native/linalg_batched/algorithms/Schur.h>

// Note [Phases of eig]
// As in LAPACK, a vector has unit norm and its largest entry is real. The sign
// that LAPACK gives a real matrix's vector depends on how many sweeps it took.
// Here that entry is positive, on every route. A real 2x2 matrix needs no
// sweep, and its real vectors keep LAPACK's signs.

// Note [Repeated values of eig]
// A matrix of low rank, such as a constant one, has a repeated eigenvalue with
// a full set of vectors. In its Schur form, both the gaps between the copies
// and the entries that couple them are rounding errors. Back substitution would
// divide one by the other, and give nearly parallel vectors, which ruin every
// gradient. So where both are within rounding, the coupling counts as zero.
// A graded matrix can have true eigenvalues that small, so there a gap has to
// be within the rounding of the smallest entry.

namespace at::native::batched {

// The sizes up to which a coupling and a gap of a Schur form are rounding
// errors.
template <typename V>
struct Noise {
  V coupling, gap;
};

// Only the rows and columns k of A count for which inside(k) is 1.
template <typename E, typename Inside>
BATCHED_INLINE Noise<real_t<E>> noise_of(Vectors<E> A, const Inside& inside) {
  using V = real_t<E>;
  V largest(0), least(Precision<E>::kInf), squares(0);
  for (Index j = 0; j < A.count; ++j) {
    for (Index i = 0; i < A.size; ++i) {
      const V size = abs1(A(i, j)) * (inside(i) * inside(j));
      largest = larger(size, largest);
      least = select((size > V(0)) & (least > size), size, least);
      squares = fmadd(size, size, squares);
    }
  }
  const V eps(Precision<E>::kEps), norm = sqrt(squares), unit = eps * V(6);
  return {norm * unit, select(least > largest * sqrt(eps), norm, least) * unit};
}

namespace detail {

// Finds the eigenvalues of a real Schur form H. Unless Q has no rows, it also
// turns T and Q, which are complex copies of H and of its basis, until T is
// triangular.
template <typename V>
BATCHED_INLINE void split_pairs(
    Matrix<V> H,
    Complex<V>* values,
    Matrix<Complex<V>> T,
    Matrix<Complex<V>> Q,
    Noise<V> noise) {
  using C = Complex<V>;
  const Index n = H.rows;
  for (Index k = 0; k < n; ++k) {
    values[k] = C(H(k, k));
  }
  for (Index k = 0; k + 1 < n; ++k) {
    const auto pair = !(H(k + 1, k) == V(0));
    if (!any(pair)) {
      continue;
    }
    const V a = H(k, k), b = H(k, k + 1), c = H(k + 1, k), d = H(k + 1, k + 1);
    const BlockValues<V> block(a, b, c, d);
    const auto is_real = block.are_real;
    const C z = block.z;
    const C first = select(is_real, C(d) + z, C((a + d) * V(0.5), z.im));
    values[k] = select(pair, first, values[k]);
    values[k + 1] = select(
        pair, select(is_real, C(d - block.offset), conj(first)), values[k + 1]);
    if (Q.rows == 0) {
      continue;
    }
    // Any vector serves a block that is a multiple of the identity but for
    // rounding. This one is orthogonal to its conjugate.
    const auto is_scalar =
        noise.gap > larger(abs1(a - d), larger(abs1(b), abs1(c)));
    const C top = select(is_scalar & !is_real, C(V(0), c), z);
    const V shrink = V(1) / scale_for(binade(abs1(top) + abs1(c)));
    const V length =
        sqrt(add_square(c * shrink, squared_modulus(top * shrink)));
    const C cosine = select(pair, top * shrink / length, C(V(1)));
    const V sine = select(pair, c * shrink / length, V(0));
    const auto turn = [&](C& x, C& y, C by) {
      const C turned = x * by + y * sine;
      y = y * conj(by) - x * sine;
      x = turned;
    };
    for (Index j = k; j < n; ++j) {
      turn(T(k, j), T(k + 1, j), conj(cosine));
    }
    for (Index i = 0; i <= k; ++i) {
      turn(T(i, k), T(i, k + 1), cosine);
    }
    for (Index i = 0; i < n; ++i) {
      turn(Q(i, k), Q(i, k + 1), cosine);
    }
  }
}

// trevc: Q := Q Y, where Y holds the eigenvectors of the triangular matrix that
// has `values` on its diagonal and T's entries above. `y` is scratch for one.
// `noise` is that of the rows that are `inside`.
template <typename V>
BATCHED_INLINE void back_substitute(
    Matrix<Complex<V>> T,
    const Complex<V>* values,
    Matrix<Complex<V>> Q,
    Complex<V>* y,
    Noise<V> noise,
    const V* inside) {
  using C = Complex<V>;
  const V most(1 << 20);
  for (Index k = T.rows - 1; k > 0; --k) {
    // A smaller gap is within the rounding error of the eigenvalue.
    const V least = larger(
        abs1(values[k]) * V(2 * Precision<V>::kEps),
        V(Precision<V>::kSmallSquare));
    y[k] = C(V(1));
    for (Index i = k - 1; i >= 0; --i) {
      C sum = T(i, k) * y[k];
      for (Index j = k - 1; j > i; --j) {
        sum = fmadd(T(i, j), y[j], sum);
      }
      C gap = values[k] - values[i];
      // See Note [Repeated values of eig].
      const auto is_error = (inside[i] + inside[k] > V(0)) &
          (noise.gap > abs1(gap)) & (noise.coupling > abs1(sum));
      sum = select(is_error, C(V(0)), sum);
      gap = select(least > abs1(gap), C(-least), gap);
      // The vector shrinks before it can overflow.
      const auto grows = abs1(sum) > abs1(gap) * most;
      if (C10_UNLIKELY(any(grows))) {
        const V of_sum = select(grows, abs1(sum), V(1)),
                of_gap = select(grows, abs1(gap), V(1));
        sum = sum / of_sum;
        gap = gap / of_gap;
        for (Index j = i + 1; j <= k; ++j) {
          y[j] = y[j] * (of_gap / of_sum);
        }
      }
      y[i] = Divisor<C>(gap).divide(sum);
    }
    for (Index i = 0; i < Q.rows; ++i) {
      C sum = Q(i, k) * y[k];
      for (Index j = 0; j < k; ++j) {
        sum = fmadd(Q(i, j), y[j], sum);
      }
      Q(i, k) = sum;
    }
  }
}

// See Note [Phases of eig].
template <typename V>
BATCHED_INLINE void
normalize_vector(Complex<V>* x, Index n, mask_t<V> keeps_sign) {
  using C = Complex<V>;
  const V shrink = V(1) / scale_for(largest_binade(x, n, V(0)));
  V sum(0), largest(-1), where(0), place(0);
  C pivot = x[0];
  for (Index i = 0; i < n; ++i, place = place + V(1)) {
    x[i] = x[i] * shrink;
    const V square = squared_modulus(x[i]);
    const auto is_larger = square > largest;
    pivot = select(is_larger, x[i], pivot);
    where = select(is_larger, place, where);
    largest = larger(square, largest);
    sum = sum + square;
  }
  const V size = sqrt(largest), length = sqrt(sum);
  const C phase = select(keeps_sign, C(V(1)), conj(pivot) / size);
  place = V(0);
  for (Index i = 0; i < n; ++i, place = place + V(1)) {
    x[i] = x[i] * phase / length;
    x[i].im = select(where == place, V(0), x[i].im);
  }
}

} // namespace detail

// geev: finds the eigenvalues of A, and its eigenvectors unless Q has no rows.
// It destroys A. A complex A is also T, and its Z is Q. For a real A those are
// scratch of its size. `work` needs 3n entries. Returns the lanes that failed.
template <typename E, typename C = Complex<real_t<E>>>
C10_HOST_DEVICE mask_t<E> eig(
    Matrix<E> A,
    Matrix<E> Z,
    Matrix<C> T,
    C* values,
    Matrix<C> Q,
    C* work,
    Index sweeps_for_each_value) {
  using V = real_t<E>;
  const Index n = A.rows;
  V* const origin = reinterpret_cast<V*>(work + n);
  V *const scales = origin + n, *const inside = scales + n;
  const Normalized<V> input = normalize(A, 1, Precision<E>::kLarge);
  balance(A, origin, scales, inside);
  const V scale = normalize(A, 1, Precision<E>::kLarge).scale;
  const Noise<V> noise = Q.rows > 0
      ? noise_of(columns_of(A), [&](Index k) { return inside[k]; })
      : Noise<V>{};
  reduce_to_hessenberg(A, Z, reinterpret_cast<E*>(work));
  auto failed = reduce_to_schur(A, Z, sweeps_for_each_value) | !input.finite;

  if constexpr (is_complex_v<E>) {
    for (Index k = 0; k < n; ++k) {
      values[k] = A(k, k);
    }
  } else {
    assign(T, [&](Index i, Index j) { return C(A(i, j)); });
    assign(Q, [&](Index i, Index j) { return C(Z(i, j)); });
    detail::split_pairs(A, values, T, Q, noise);
  }
  if (Q.rows > 0) {
    detail::back_substitute(T, values, Q, work, noise, inside);
    assign(Q, [&](Index i, Index j) { return Q(i, j) * scales[i]; });
    restore_rows(origin, Q);
  }
  // Adding zero clears the signs of zeros: see Note [Iterating in lanes].
  const C zero = C(V(0));
  for (Index k = 0; k < Q.cols; ++k) {
    const auto is_real = values[k].im == V(0);
    C* const x = Q.column(k);
    for (Index i = 0; !is_complex_v<E> && i < n; ++i) {
      x[i].im = select(is_real, V(0), x[i].im);
    }
    detail::normalize_vector(
        x, n, is_real & (V(!is_complex_v<E> && n == 2) > V(0)));
    for (Index i = 0; i < n; ++i) {
      if (!is_complex_v<E> && k > 0) {
        x[i] = select(V(0) > values[k].im, conj(Q(i, k - 1)), x[i]);
      }
      x[i] = x[i] + zero;
    }
    failed = failed | !(V(Precision<E>::kInf) > abs1(x[0]));
  }
  for (Index k = 0; k < n; ++k) {
    // The errors of a zero eigenvalue can be subnormal, and the derivative of
    // abs is NaN at such a number. A complex pair has to stay one.
    const V least(Precision<E>::kMin), im = values[k].im;
    const C value = values[k] * scale * input.scale + zero;
    const auto vanishes = (least + least > abs1(value)) &
        (inside[k] * V(Precision<E>::kEps) > abs1(values[k]));
    const V rest = is_complex_v<E>
        ? V(0)
        : select(im == V(0), V(0), with_sign_of(least, im));
    values[k] = select(vanishes, C(V(0), rest), value);
  }
  return failed;
}

} // namespace at::native::batched
