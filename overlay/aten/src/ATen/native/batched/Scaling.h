#pragma once

#include <ATen/native/batched/Matrix.h>

#include <limits>

// Scaling by powers of two, which keeps squares in range and rounds nothing.
//
// Beyond Note [Lane types], this and the files that include it need
// V::value_type; & | ! and any() on masks; sqrt(x); with_sign_of(size, x); and
// binade(x), which is x without its sign and mantissa: the power of two below
// |x|, 0 for a subnormal number, and Inf for Inf or NaN.

namespace at::native::batched {

template <typename E>
struct Precision {
  using T = typename real_t<E>::value_type;
  using Limits = std::numeric_limits<T>;
  static constexpr T kEps = Limits::epsilon() / 2;
  static constexpr T kMin = Limits::min();
  static constexpr T kInf = Limits::infinity();
  static constexpr T kNaN = Limits::quiet_NaN();
  // A sum of squares between these has lost nothing to the exponent's range.
  static constexpr T kSmallSquare = kMin / kEps;
  static constexpr T kLargeSquare = 1 / kSmallSquare;
};

// The largest binade among `so_far` and the parts of n entries.
template <typename E>
BATCHED_INLINE real_t<E>
largest_binade(const E* x, int64_t n, real_t<E> so_far) {
  for (int64_t i = 0; i < n; ++i) {
    if constexpr (is_complex_v<E>) {
      so_far = larger(larger(binade(x[i].re), binade(x[i].im)), so_far);
    } else {
      so_far = larger(binade(x[i]), so_far);
    }
  }
  return so_far;
}

// The nearest power of two that is normal, as is its reciprocal.
template <typename V>
BATCHED_INLINE V scale_for(V power) {
  const V highest(1 / Precision<V>::kMin);
  return select(power > highest, highest, larger(power, V(Precision<V>::kMin)));
}

template <typename V>
struct Normalized {
  V scale;
  mask_t<V> finite;
};

// Divides A by the scale that brings its largest entry near 1. A matrix that is
// not finite becomes zero, on which every iteration ends at once.
template <typename E>
C10_HOST_DEVICE Normalized<real_t<E>> normalize(
    Matrix<E> A,
    bool lower_triangle = false) {
  using V = real_t<E>;
  V largest(0);
  for (int64_t j = 0; j < A.cols; ++j) {
    const int64_t top = lower_triangle ? j : 0;
    largest = larger(largest_binade(&A(top, j), A.rows - top, V(0)), largest);
  }
  const Normalized<V> result{
      scale_for(largest), V(Precision<E>::kInf) > largest};
  const V factor = V(1) / result.scale;
  for (int64_t j = 0; j < A.cols; ++j) {
    for (int64_t i = lower_triangle ? j : 0; i < A.rows; ++i) {
      A(i, j) = select(result.finite, A(i, j) * factor, E(V(0)));
    }
  }
  return result;
}

} // namespace at::native::batched
