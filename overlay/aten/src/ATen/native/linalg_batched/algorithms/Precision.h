#pragma once

#include <ATen/native/linalg_batched/algorithms/Lane.h>

#include <limits>

// The limits of a lane type's numbers.
//
// Beyond Note [Lane types], this needs V::value_type, and binade(x), which is x
// without its sign and mantissa: the power of two below |x|, 0 for a subnormal
// number, and Inf for Inf or NaN.

namespace at::native::batched {

template <typename V, typename = void>
struct NumberOf {
  using type = V;
};
template <typename V>
struct NumberOf<V, std::void_t<typename V::value_type>> {
  using type = typename V::value_type;
};

template <typename T>
C10_HOST_DEVICE constexpr T power_of_two(int exponent) {
  T power = 1;
  for (int k = 0; k < exponent || k < -exponent; ++k) {
    power *= exponent > 0 ? T(2) : T(0.5);
  }
  return power;
}

template <typename E>
struct Precision {
  using T = typename NumberOf<real_t<E>>::type;
  using Limits = std::numeric_limits<T>;
  static constexpr T kEps = Limits::epsilon() / 2;
  static constexpr T kMin = Limits::min();
  static constexpr T kInf = Limits::infinity();
  static constexpr T kNaN = Limits::quiet_NaN();
  // A sum of squares between these has lost nothing to the exponent's range.
  static constexpr T kSmallSquare = kMin / kEps;
  static constexpr T kLargeSquare = 1 / kSmallSquare;
  // Entries between these can be squared and summed, with room to spare.
  static constexpr T kSmall = power_of_two<T>(-Limits::max_exponent * 3 / 8);
  static constexpr T kLarge = power_of_two<T>(Limits::max_exponent * 5 / 16);
};

template <typename T>
inline if_scalar_t<T> binade(T x) {
  if (std::isnormal(x)) {
    return std::ldexp(T(1), std::ilogb(x));
  }
  return std::isfinite(x) ? T(0) : Precision<T>::kInf;
}

// The nearest power of two that is normal, as is its reciprocal.
template <typename V>
BATCHED_INLINE V scale_for(V power) {
  const V highest(1 / Precision<V>::kMin);
  return select(power > highest, highest, larger(power, V(Precision<V>::kMin)));
}

// The divisor that brings a power of two between two others, with the least
// change.
template <typename V>
BATCHED_INLINE V scale_into_range(V power, V lowest, V highest) {
  return scale_for(
      power / select(power > highest, highest, larger(power, lowest)));
}

} // namespace at::native::batched
