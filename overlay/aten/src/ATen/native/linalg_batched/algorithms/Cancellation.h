#pragma once

#include <ATen/native/linalg_batched/algorithms/Precision.h>

// Note [Exact cancellation]
// Programs read a zero pivot as the sign of a singular matrix. A row that
// repeats another, or a small multiple of it, leaves one only if x / x is
// exactly 1, and if a product is rounded before it is subtracted. A fused
// multiply-add keeps the rounding error of the multiplier instead.

namespace at::native::batched {

// a * b, rounded. Compilers fuse a plain product into the sum that uses it, but
// cannot do so with a product that has been added to zero.
template <typename V>
BATCHED_INLINE V rounded_product(V a, V b) {
  return fmadd(a, b, V(0));
}

template <typename V>
BATCHED_INLINE Complex<V> rounded_product(Complex<V> a, Complex<V> b) {
  return {
      rounded_product(a.re, b.re) - rounded_product(a.im, b.im),
      rounded_product(a.re, b.im) + rounded_product(a.im, b.re)};
}

// Divides many entries by one. It forms no reciprocal, which would overflow for
// a subnormal divisor and would not give x / x == 1.
template <typename V>
struct Divisor {
  V d;

  BATCHED_INLINE explicit Divisor(V divisor) : d(divisor) {}
  BATCHED_INLINE V divide(V x) const {
    return x / d;
  }
};

template <typename V>
struct Divisor<Complex<V>> {
  // A power of two that brings the divisor near 1.
  V factor;
  Complex<V> conjugate;
  V square;

  BATCHED_INLINE explicit Divisor(Complex<V> divisor)
      : factor(V(1) / scale_for(binade(scale_of(divisor)))),
        conjugate(conj(divisor * factor)),
        square(rounded_product(divisor * factor, conjugate).re) {}
  BATCHED_INLINE Complex<V> divide(Complex<V> x) const {
    return rounded_product(x * factor, conjugate) / square;
  }
};

} // namespace at::native::batched
