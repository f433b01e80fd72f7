#pragma once

#include <ATen/native/linalg_batched/algorithms/Lane.h>
#include <c10/util/complex.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace at::native::batched::gpu {

// One real entry of one matrix. See Note [Lane types].
template <typename T>
struct Scalar {
  using value_type = T;

  struct Mask {
    bool set;

    friend BATCHED_INLINE bool any(Mask mask) {
      return mask.set;
    }
    friend BATCHED_INLINE Mask operator&(Mask a, Mask b) {
      return {a.set && b.set};
    }
    friend BATCHED_INLINE Mask operator|(Mask a, Mask b) {
      return {a.set || b.set};
    }
    friend BATCHED_INLINE Mask operator!(Mask mask) {
      return {!mask.set};
    }
  };

  T value;

  Scalar() = default;
  template <typename U, typename = std::enable_if_t<std::is_arithmetic_v<U>>>
  BATCHED_INLINE explicit Scalar(U number) : value(static_cast<T>(number)) {}
  BATCHED_INLINE explicit operator int() const {
    return static_cast<int>(value);
  }

  friend BATCHED_INLINE Scalar operator+(Scalar a, Scalar b) {
    return Scalar(a.value + b.value);
  }
  friend BATCHED_INLINE Scalar operator-(Scalar a, Scalar b) {
    return Scalar(a.value - b.value);
  }
  friend BATCHED_INLINE Scalar operator*(Scalar a, Scalar b) {
    return Scalar(a.value * b.value);
  }
  friend BATCHED_INLINE Scalar operator/(Scalar a, Scalar b) {
    return Scalar(a.value / b.value);
  }
  friend BATCHED_INLINE Scalar operator-(Scalar a) {
    return Scalar(-a.value);
  }
  friend BATCHED_INLINE Mask operator==(Scalar a, Scalar b) {
    return {a.value == b.value};
  }
  friend BATCHED_INLINE Mask operator>(Scalar a, Scalar b) {
    return {a.value > b.value};
  }
  friend BATCHED_INLINE Scalar select(Mask mask, Scalar yes, Scalar no) {
    return Scalar(mask.set ? yes.value : no.value);
  }
  friend BATCHED_INLINE Scalar fnmadd(Scalar a, Scalar b, Scalar c) {
    return Scalar(std::fma(-a.value, b.value, c.value));
  }
  friend BATCHED_INLINE Scalar fmadd(Scalar a, Scalar b, Scalar c) {
    return Scalar(std::fma(a.value, b.value, c.value));
  }
  friend BATCHED_INLINE Scalar larger(Scalar a, Scalar b) {
    return select(a > b, a, b);
  }
  friend BATCHED_INLINE Scalar sqrt(Scalar a) {
    return Scalar(std::sqrt(a.value));
  }
  friend BATCHED_INLINE Scalar abs1(Scalar a) {
    return Scalar(std::fabs(a.value));
  }

  // algorithms/Scaling.h describes the next two.
  friend BATCHED_INLINE Scalar with_sign_of(Scalar size, Scalar x) {
    return Scalar(std::copysign(size.value, x.value));
  }
  friend BATCHED_INLINE Scalar binade(Scalar x) {
    const T infinity = std::numeric_limits<T>::infinity();
    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits, field;
    memcpy(&bits, &x.value, sizeof(T));
    memcpy(&field, &infinity, sizeof(T));
    bits &= field;
    memcpy(&x.value, &bits, sizeof(T));
    return x;
  }

  // algorithms/Determinant.h describes this. x must not be negative.
  friend BATCHED_INLINE Scalar split_exponent(Scalar x, Scalar& exponent) {
    if (!(x.value > 0 && x.value < std::numeric_limits<T>::infinity())) {
      return x;
    }
    int power = 0;
    const T mantissa = std::frexp(x.value, &power);
    const bool low = mantissa < T(0.707106781186547524401);
    exponent = exponent + Scalar(power - low);
    return Scalar(low ? 2 * mantissa : mantissa);
  }
};

// The entry type that holds a tensor's scalar_t.
template <typename scalar_t>
using entry_t = std::conditional_t<
    c10::is_complex<scalar_t>::value,
    Complex<Scalar<typename c10::scalar_value_type<scalar_t>::type>>,
    Scalar<typename c10::scalar_value_type<scalar_t>::type>>;

} // namespace at::native::batched::gpu

namespace at::native::batched {

template <typename T>
constexpr bool kHasOneLane<gpu::Scalar<T>> = true;

} // namespace at::native::batched
