#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>

#include <limits>

// Determinants from an LU factorization. Beyond Note [Lane types], lu_slogdet
// needs V::value_type, sqrt(x), and split_exponent(x, exponent), which returns
// x / 2^e in [sqrt(1/2), sqrt(2)) and adds e to `exponent`; 0, Inf and NaN come
// back as they are.

namespace at::native::batched {
namespace detail {

template <typename V>
BATCHED_INLINE V permutation_sign(const V* pivots, Index n) {
  V sign(1), row(1);
  for (Index k = 0; k < n; ++k, row = row + V(1)) {
    sign = select(pivots[k] == row, sign, -sign);
  }
  return sign;
}

// log(x * 2^exponent), for x >= 0 or NaN.
template <typename V>
BATCHED_INLINE V scaled_log(V x, V exponent) {
  using T = typename V::value_type;
  constexpr T kInf = std::numeric_limits<T>::infinity();
  constexpr double kLog2 = 0.693147180559945309417;
  // log(m) = 2 atanh(s), and s^2 < 0.03: each term of the series adds 5 bits.
  constexpr int kTerms = std::numeric_limits<T>::digits / 5 + 1;
  const V m = split_exponent(x, exponent);
  const V s = (m - V(1)) / (m + V(1));
  const V minus_s2 = -s * s;
  V series(0);
  BATCHED_UNROLL
  for (int term = kTerms - 1; term >= 0; --term) {
    series = fnmadd(minus_s2, series, V(2.0 / (2 * term + 1)));
  }
  const V log = fnmadd(exponent, V(-kLog2), s * series);
  return select(x == V(0), V(-kInf), select(x == V(kInf), x, log));
}

} // namespace detail

template <typename E>
BATCHED_INLINE E lu_det(Matrix<E> LU, const real_t<E>* pivots) {
  E det(detail::permutation_sign(pivots, LU.rows));
  for (Index k = 0; k < LU.rows; ++k) {
    det = det * LU(k, k);
  }
  return det;
}

// Multiplies mantissas and adds exponents, so that nothing overflows and one
// logarithm serves the whole matrix. That holds up to n = 127 in float.
template <typename E>
BATCHED_INLINE void lu_slogdet(
    Matrix<E> LU,
    const real_t<E>* pivots,
    E& sign,
    real_t<E>& logabsdet) {
  using V = real_t<E>;
  E phase(detail::permutation_sign(pivots, LU.rows));
  V mantissa(1), exponent(0);
  for (Index k = 0; k < LU.rows; ++k) {
    const E u = LU(k, k);
    V size;
    if constexpr (is_complex_v<E>) {
      size = scale_of(u);
      phase = phase * (u / select(size == V(0), V(1), size));
    } else {
      size = abs1(u);
      phase = select(u > V(0), phase, select(V(0) > u, -phase, V(0)));
    }
    mantissa = mantissa * split_exponent(size, exponent);
  }
  if constexpr (is_complex_v<E>) {
    const V modulus = sqrt(squared_modulus(phase));
    phase = phase / select(modulus == V(0), V(1), modulus);
    mantissa = mantissa * modulus;
  }
  sign = phase;
  logabsdet = detail::scaled_log(mantissa, exponent);
}

} // namespace at::native::batched
