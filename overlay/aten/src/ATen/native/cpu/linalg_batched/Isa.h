#pragma once

#include <c10/macros/Macros.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// All that the lane kernels know of an instruction set. The rest is written in
// the vector extension of GCC and Clang. at::vec::Vectorized would not do: it
// has no mask registers, and its fallback is an array, not a register.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <typename T, int N>
using Vector = typename VectorOf<T, N>::type;

namespace isa {

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)

// One expansion for float (ps) and one for double (pd).
#define BATCHED_X86_ARITHMETIC(Reg, mm, type) \
  inline Reg fnmadd(Reg a, Reg b, Reg c) {    \
    return mm##_fnmadd_##type(a, b, c);       \
  }                                           \
  inline Reg fmadd(Reg a, Reg b, Reg c) {     \
    return mm##_fmadd_##type(a, b, c);        \
  }                                           \
  inline Reg larger(Reg a, Reg b) {           \
    return mm##_max_##type(a, b);             \
  }                                           \
  inline Reg sqrt(Reg a) {                    \
    return mm##_sqrt_##type(a);               \
  }

// Products in tiles also use registers that are narrower than the widest.
BATCHED_X86_ARITHMETIC(__m128, _mm, ps)
BATCHED_X86_ARITHMETIC(__m128d, _mm, pd)
BATCHED_X86_ARITHMETIC(__m256, _mm256, ps)
BATCHED_X86_ARITHMETIC(__m256d, _mm256, pd)

// join and split work on any element type, as bits.
inline __m256i join(__m128i low, __m128i high) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
}
inline void split(__m256i x, __m128i& low, __m128i& high) {
  low = _mm256_castsi256_si128(x);
  high = _mm256_extracti128_si256(x, 1);
}

#endif

#if defined(CPU_CAPABILITY_AVX512)

constexpr int kBytes = 64;

#define BATCHED_X86_MASKS(Reg, Mask, type)             \
  inline Mask equal(Reg a, Reg b) {                    \
    return _mm512_cmp_##type##_mask(a, b, _CMP_EQ_OQ); \
  }                                                    \
  inline Mask greater(Reg a, Reg b) {                  \
    return _mm512_cmp_##type##_mask(a, b, _CMP_GT_OQ); \
  }                                                    \
  inline Reg select(Mask mask, Reg yes, Reg no) {      \
    return _mm512_mask_blend_##type(mask, no, yes);    \
  }                                                    \
  inline bool any(Mask mask) {                         \
    return mask != 0;                                  \
  }

BATCHED_X86_ARITHMETIC(__m512, _mm512, ps)
BATCHED_X86_ARITHMETIC(__m512d, _mm512, pd)
BATCHED_X86_MASKS(__m512, __mmask16, ps)
BATCHED_X86_MASKS(__m512d, __mmask8, pd)

inline __m512i join(__m256i low, __m256i high) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}
inline void split(__m512i x, __m256i& low, __m256i& high) {
  low = _mm512_castsi512_si256(x);
  high = _mm512_extracti64x4_epi64(x, 1);
}

#elif defined(CPU_CAPABILITY_AVX2)

constexpr int kBytes = 32;

#define BATCHED_X86_MASKS(Reg, type)             \
  inline Reg equal(Reg a, Reg b) {               \
    return _mm256_cmp_##type(a, b, _CMP_EQ_OQ);  \
  }                                              \
  inline Reg greater(Reg a, Reg b) {             \
    return _mm256_cmp_##type(a, b, _CMP_GT_OQ);  \
  }                                              \
  inline Reg select(Reg mask, Reg yes, Reg no) { \
    return _mm256_blendv_##type(no, yes, mask);  \
  }                                              \
  inline Reg both(Reg a, Reg b) {                \
    return _mm256_and_##type(a, b);              \
  }                                              \
  inline Reg either(Reg a, Reg b) {              \
    return _mm256_or_##type(a, b);               \
  }                                              \
  inline Reg opposite(Reg mask) {                \
    return (Reg) ~(__m256i)mask;                 \
  }                                              \
  inline bool any(Reg mask) {                    \
    return _mm256_movemask_##type(mask) != 0;    \
  }

BATCHED_X86_MASKS(__m256, ps)
BATCHED_X86_MASKS(__m256d, pd)

#else

// The width of SSE2, NEON, VSX and z/Architecture vectors.
constexpr int kBytes = 16;

template <typename Reg>
Reg fnmadd(Reg a, Reg b, Reg c) {
  return c - a * b;
}
template <typename Reg>
Reg fmadd(Reg a, Reg b, Reg c) {
  return c + a * b;
}
template <typename Reg>
Reg larger(Reg a, Reg b) {
  return a > b ? a : b;
}
template <typename Reg>
Reg sqrt(Reg a) {
  for (unsigned lane = 0; lane < sizeof(a) / sizeof(a[0]); ++lane) {
    a[lane] = std::sqrt(a[lane]);
  }
  return a;
}
template <typename Reg>
auto equal(Reg a, Reg b) {
  return a == b;
}
template <typename Reg>
auto greater(Reg a, Reg b) {
  return a > b;
}
template <typename Mask, typename Reg>
Reg select(Mask mask, Reg yes, Reg no) {
#ifdef __aarch64__
  return (Reg)vbslq_u32((uint32x4_t)mask, (uint32x4_t)yes, (uint32x4_t)no);
#else
  using W = Vector<uint32_t, 4>; // With 64-bit lanes and SSE2, GCC 12 crashes.
  return (Reg)(((W)mask & (W)yes) | (~(W)mask & (W)no));
#endif
}
template <typename Mask>
bool any(Mask mask) {
#ifdef __aarch64__
  return vmaxvq_u32((uint32x4_t)mask) != 0;
#else
  const auto halves = (Vector<int64_t, 2>)mask;
  return (halves[0] | halves[1]) != 0;
#endif
}

#ifdef __aarch64__
// These are chosen over the templates above. NEON's maximum would not do for
// larger(), since it gives NaN whichever operand is NaN.
#define BATCHED_NEON_ARITHMETIC(Reg, Neon, type)         \
  inline Reg fnmadd(Reg a, Reg b, Reg c) {               \
    return (Reg)vfmsq_##type((Neon)c, (Neon)a, (Neon)b); \
  }                                                      \
  inline Reg fmadd(Reg a, Reg b, Reg c) {                \
    return (Reg)vfmaq_##type((Neon)c, (Neon)a, (Neon)b); \
  }                                                      \
  inline Reg sqrt(Reg a) {                               \
    return (Reg)vsqrtq_##type((Neon)a);                  \
  }

using Floats = Vector<float, 4>;
using Doubles = Vector<double, 2>;
BATCHED_NEON_ARITHMETIC(Floats, float32x4_t, f32)
BATCHED_NEON_ARITHMETIC(Doubles, float64x2_t, f64)
#undef BATCHED_NEON_ARITHMETIC

#endif

// Never instantiated: these registers are too narrow to be loaded in parts.
template <typename Half>
void join(Half, Half) = delete;
template <typename Whole, typename Half>
void split(Whole, Half&, Half&) = delete;

#endif

// For masks that are integers, or vectors of them.
template <typename Mask>
Mask both(Mask a, Mask b) {
  return a & b;
}
template <typename Mask>
Mask either(Mask a, Mask b) {
  return a | b;
}
template <typename Mask>
Mask opposite(Mask mask) {
  return ~mask;
}

// See swap_where in algorithms/Lane.h.
template <typename Mask, typename Reg>
C10_ALWAYS_INLINE void swap_where(Mask mask, Reg old_a, Reg& a, Reg& b) {
#if defined(CPU_CAPABILITY_AVX2)
  // A blend by a vector costs Intel's processors up to three bit operations.
  const __m256i change = ((__m256i)old_a ^ (__m256i)b) & (__m256i)mask;
  a = (Reg)((__m256i)a ^ change);
  b = (Reg)((__m256i)b ^ change);
#else
  a = select(mask, b, a);
  b = select(mask, old_a, b);
#endif
}

#undef BATCHED_X86_ARITHMETIC
#undef BATCHED_X86_MASKS

} // namespace isa
} // namespace CPU_CAPABILITY
} // namespace at::native::batched
