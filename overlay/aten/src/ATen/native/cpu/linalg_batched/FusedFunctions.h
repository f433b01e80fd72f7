#pragma once

#include <ATen/native/cpu/linalg_batched/Simd.h>

// The functions on registers that a fused region may call: see Note
// [Fused regions]. On x86 the transcendental ones are SLEEF's, which libtorch
// exports, at the accuracy that Inductor's own kernels ask for.

#if defined(CPU_CAPABILITY_AVX512)
#define FUSED_FLOATS(name, error) Sleef_##name##f16##error
#define FUSED_DOUBLES(name, error) Sleef_##name##d8##error
#elif defined(CPU_CAPABILITY_AVX2)
#define FUSED_FLOATS(name, error) Sleef_##name##f8##error
#define FUSED_DOUBLES(name, error) Sleef_##name##d4##error
#endif

#define FUSED_BY_LANE(name)                                            \
  template <typename Reg, typename... Other>                           \
  C10_NOINLINE Reg name(Reg x, Other... other) {                       \
    for (unsigned lane = 0; lane < sizeof(x) / sizeof(x[0]); ++lane) { \
      x[lane] = std::name(+x[lane], +other[lane]...);                  \
    }                                                                  \
    return x;                                                          \
  }

#ifdef FUSED_FLOATS
#define FUSED_UNARY_FOR(T, name, symbol)                               \
  extern "C" __attribute__((const)) Simd<T>::Reg symbol(Simd<T>::Reg); \
  C10_ALWAYS_INLINE Simd<T>::Reg name(Simd<T>::Reg x) {                \
    return symbol(x);                                                  \
  }
#define FUSED_BINARY_FOR(T, name, symbol)                                     \
  extern "C"                                                                  \
      __attribute__((const)) Simd<T>::Reg symbol(Simd<T>::Reg, Simd<T>::Reg); \
  C10_ALWAYS_INLINE Simd<T>::Reg name(Simd<T>::Reg x, Simd<T>::Reg y) {       \
    return symbol(x, y);                                                      \
  }
#define FUSED_FUNCTION(kind, name, error)                    \
  FUSED_##kind##_FOR(float, name, FUSED_FLOATS(name, error)) \
      FUSED_##kind##_FOR(double, name, FUSED_DOUBLES(name, error))
#else
#define FUSED_FUNCTION(kind, name, error) FUSED_BY_LANE(name)
#endif

namespace at::native::batched {
inline namespace CPU_CAPABILITY {
namespace fused {

using isa::both, isa::either, isa::opposite;
using isa::equal, isa::greater, isa::select;
using isa::fmadd, isa::sqrt;

template <typename Reg>
using LanesOf = Simd<std::decay_t<decltype(Reg{}[0])>>;

template <typename Reg>
C10_ALWAYS_INLINE Reg magnitude(Reg x) {
  return abs1(LanesOf<Reg>(x)).reg;
}

template <typename Reg>
C10_ALWAYS_INLINE Reg copy_sign(Reg size, Reg x) {
  return with_sign_of(LanesOf<Reg>(size), LanesOf<Reg>(x)).reg;
}

FUSED_FUNCTION(UNARY, acos, _u10)
FUSED_FUNCTION(UNARY, asin, _u10)
FUSED_FUNCTION(UNARY, atan, _u10)
FUSED_FUNCTION(UNARY, atanh, _u10)
FUSED_FUNCTION(UNARY, ceil, )
FUSED_FUNCTION(UNARY, cos, _u35)
FUSED_FUNCTION(UNARY, erf, _u10)
FUSED_FUNCTION(UNARY, erfc, _u15)
FUSED_FUNCTION(UNARY, exp, _u10)
FUSED_FUNCTION(UNARY, exp2, _u10)
FUSED_FUNCTION(UNARY, expm1, _u10)
FUSED_FUNCTION(UNARY, floor, )
FUSED_FUNCTION(UNARY, lgamma, _u10)
FUSED_FUNCTION(UNARY, log, _u10)
FUSED_FUNCTION(UNARY, log10, _u10)
FUSED_FUNCTION(UNARY, log1p, _u10)
FUSED_FUNCTION(UNARY, log2, _u10)
FUSED_FUNCTION(UNARY, rint, )
FUSED_FUNCTION(UNARY, sin, _u35)
FUSED_FUNCTION(UNARY, tan, _u10)
FUSED_FUNCTION(UNARY, tanh, _u10)
FUSED_FUNCTION(UNARY, trunc, )
FUSED_FUNCTION(BINARY, atan2, _u10)
FUSED_FUNCTION(BINARY, fmod, )
FUSED_FUNCTION(BINARY, hypot, _u05)
FUSED_FUNCTION(BINARY, pow, _u10)

// SLEEF's overflow too early.
FUSED_BY_LANE(acosh)
FUSED_BY_LANE(asinh)
FUSED_BY_LANE(cosh)
FUSED_BY_LANE(sinh)

} // namespace fused
} // namespace CPU_CAPABILITY
} // namespace at::native::batched
