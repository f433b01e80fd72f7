#pragma once

#include <ATen/native/cpu/linalg_batched/Isa.h>
#include <ATen/native/linalg_batched/algorithms/Lane.h>
#include <c10/util/complex.h>

#include <limits>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// The same entry of kLanes matrices. See Note [Lane types].
template <typename T>
struct Simd {
  using value_type = T;
  static constexpr int kLanes = isa::kBytes / sizeof(T);
  using Reg = Vector<T, kLanes>;
  using Bits =
      Vector<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, kLanes>;

  struct Mask {
    decltype(isa::equal(Reg{}, Reg{})) bits;

    friend bool any(Mask mask) {
      return isa::any(mask.bits);
    }
    friend Mask operator&(Mask a, Mask b) {
      return {isa::both(a.bits, b.bits)};
    }
    friend Mask operator|(Mask a, Mask b) {
      return {isa::either(a.bits, b.bits)};
    }
    friend Mask operator!(Mask mask) {
      return {isa::opposite(mask.bits)};
    }
  };

  Reg reg;

  Simd() = default;
  Simd(Reg value) : reg(value) {}
  template <typename U, typename = std::enable_if_t<std::is_arithmetic_v<U>>>
  explicit Simd(U number) : reg(static_cast<T>(number) - Reg{}) {}

  friend C10_ALWAYS_INLINE Simd operator+(Simd a, Simd b) {
    return a.reg + b.reg;
  }
  friend C10_ALWAYS_INLINE Simd operator-(Simd a, Simd b) {
    return a.reg - b.reg;
  }
  friend C10_ALWAYS_INLINE Simd operator*(Simd a, Simd b) {
    return a.reg * b.reg;
  }
  friend C10_ALWAYS_INLINE Simd operator/(Simd a, Simd b) {
    return a.reg / b.reg;
  }
  friend C10_ALWAYS_INLINE Simd operator-(Simd a) {
    return -a.reg;
  }
  friend C10_ALWAYS_INLINE Mask operator==(Simd a, Simd b) {
    return {isa::equal(a.reg, b.reg)};
  }
  friend C10_ALWAYS_INLINE Mask operator>(Simd a, Simd b) {
    return {isa::greater(a.reg, b.reg)};
  }
  friend C10_ALWAYS_INLINE Simd select(Mask mask, Simd yes, Simd no) {
    return isa::select(mask.bits, yes.reg, no.reg);
  }
  friend C10_ALWAYS_INLINE void
  swap_where(Mask mask, Simd old_a, Simd& a, Simd& b) {
    isa::swap_where(mask.bits, old_a.reg, a.reg, b.reg);
  }
  friend C10_ALWAYS_INLINE Simd fnmadd(Simd a, Simd b, Simd c) {
    return isa::fnmadd(a.reg, b.reg, c.reg);
  }
  friend C10_ALWAYS_INLINE Simd fmadd(Simd a, Simd b, Simd c) {
    return isa::fmadd(a.reg, b.reg, c.reg);
  }
  friend C10_ALWAYS_INLINE Simd larger(Simd a, Simd b) {
    return isa::larger(a.reg, b.reg);
  }
  friend C10_ALWAYS_INLINE Simd sqrt(Simd a) {
    return isa::sqrt(a.reg);
  }
  friend C10_ALWAYS_INLINE Simd abs1(Simd a) {
    return (Reg)((Bits)a.reg & (~Bits{} >> 1));
  }

  // algorithms/Scaling.h describes the next two.
  friend C10_ALWAYS_INLINE Simd with_sign_of(Simd size, Simd x) {
    return (Reg)((Bits)size.reg | ((Bits)x.reg & ~(~Bits{} >> 1)));
  }
  friend C10_ALWAYS_INLINE Simd binade(Simd x) {
    return (Reg)((Bits)x.reg &
                 (Bits)Simd(std::numeric_limits<T>::infinity()).reg);
  }

  // algorithms/Determinant.h describes this. x must not be negative.
  friend C10_ALWAYS_INLINE Simd split_exponent(Simd x, Simd& exponent) {
    using Limits = std::numeric_limits<T>;
    constexpr int kShift = Limits::digits - 1;
    const auto bits = [](Simd value) { return (Bits)value.reg; };
    const Simd two_to_shift(uint64_t{1} << kShift);
    const Simd lowest(0.707106781186547524401);

    const Mask subnormal = Simd(Limits::min()) > x;
    const Simd normal = select(subnormal, x * two_to_shift, x);
    // The offset carries into the exponent field from sqrt(2) upwards.
    const Bits moved = bits(normal) + (bits(Simd(1)) - bits(lowest));
    const Bits field = moved >> kShift;
    const Simd mantissa = (Reg)(moved - (field << kShift) + bits(lowest));
    // In the last bits of 2^kShift, an integer reads as itself.
    const Simd biased = Simd((Reg)(field | bits(two_to_shift))) - two_to_shift;
    constexpr int kBias = Limits::max_exponent - 1;
    exponent = exponent +
        (biased - select(subnormal, Simd(kBias + kShift), Simd(kBias)));
    return select(
        x > Simd(0), select(Simd(Limits::infinity()) > x, mantissa, x), x);
  }
};

// The entry type that holds a tensor's scalar_t.
template <typename scalar_t>
using entry_t = std::conditional_t<
    c10::is_complex<scalar_t>::value,
    Complex<Simd<typename c10::scalar_value_type<scalar_t>::type>>,
    Simd<typename c10::scalar_value_type<scalar_t>::type>>;

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
