#pragma once

#include <ATen/native/cpu/linalg_batched/Simd.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>

#include <array>
#include <cstring>
#include <utility>

// The loops of elementwise ops over dense blocks. Their vectors are spelled
// out, since compilers leave a loop scalar at -O2 if its output may lie on an
// input.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {
namespace loops {

// Returns what tiled_elementwise_stub does.
using Loop = bool (*)(const char* const* inputs, char* output, int64_t size);

template <typename T>
C10_ALWAYS_INLINE Simd<T> load(const char* from) {
  Simd<T> x;
  std::memcpy(&x.reg, from, sizeof(x));
  return x;
}

template <typename T>
C10_ALWAYS_INLINE void store(Simd<T> x, char* to) {
  std::memcpy(to, &x.reg, sizeof(x));
}

// Any byte other than zero is true. Compilers convert between bytes and lanes
// one lane at a time, so x86 gets its own instructions.
template <typename T>
C10_ALWAYS_INLINE typename Simd<T>::Mask load_flags(const char* from) {
  using Mask = typename Simd<T>::Mask;
  using Bits = decltype(Mask::bits);
#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
  int64_t halves[2] = {};
  std::memcpy(halves, from, Simd<T>::kLanes);
  const __m128i bytes = _mm_set_epi64x(halves[1], halves[0]);
#endif
#if defined(CPU_CAPABILITY_AVX512)
  return {static_cast<Bits>(_mm_test_epi8_mask(bytes, bytes))};
#elif defined(CPU_CAPABILITY_AVX2)
  const __m128i off = _mm_cmpeq_epi8(bytes, __m128i{});
  return {(Bits) ~(
      sizeof(T) == 4 ? _mm256_cvtepi8_epi32(off) : _mm256_cvtepi8_epi64(off))};
#else
  Vector<int8_t, Simd<T>::kLanes> bytes;
  std::memcpy(&bytes, from, sizeof(bytes));
  return {__builtin_convertvector(bytes != 0, Bits)};
#endif
}

template <typename T>
C10_ALWAYS_INLINE void store_flags(typename Simd<T>::Mask mask, char* to) {
#if defined(CPU_CAPABILITY_AVX512)
  const __m128i bytes = _mm_maskz_set1_epi8(mask.bits, 1);
#elif defined(CPU_CAPABILITY_AVX2)
  __m128i low, high;
  isa::split((__m256i)mask.bits, low, high);
  __m128i words = _mm_packs_epi32(low, high);
  if constexpr (sizeof(T) == 8) {
    words = _mm_packs_epi32(words, words);
  }
  const __m128i bytes = _mm_abs_epi8(_mm_packs_epi16(words, words));
#else
  const auto bytes =
      -__builtin_convertvector(mask.bits, Vector<int8_t, Simd<T>::kLanes>);
#endif
  std::memcpy(to, &bytes, Simd<T>::kLanes);
}

// A step computes one element for each lane. kSizes has the bytes of an element
// of each input, and then of the output.
template <typename T, Elementwise Op>
struct RealStep {
  using V = Simd<T>;
  static constexpr std::array<int, 3> kSizes{
      sizeof(T),
      sizeof(T),
      Op >= Elementwise::Equal ? 1 : sizeof(T)};

  C10_ALWAYS_INLINE void operator()(const char* x, const char* y, char* to) {
    const V a = load<T>(x), b = load<T>(y);
    using Bits = typename V::Bits;
    switch (Op) {
      case Elementwise::Mask:
        return store<T>((typename V::Reg)((Bits)a.reg & (Bits)b.reg), to);
      case Elementwise::Add:
        return store(a + b, to);
      case Elementwise::Sub:
        return store(a - b, to);
      case Elementwise::Mul:
        return store(a * b, to);
      case Elementwise::Div:
        return store(a / b, to);
      case Elementwise::Equal:
        return store_flags<T>(a == b, to);
      case Elementwise::NotEqual:
        return store_flags<T>(!(a == b), to);
      case Elementwise::Less:
        return store_flags<T>(b > a, to);
      case Elementwise::LessOrEqual:
        return store_flags<T>((b > a) | (a == b), to);
      case Elementwise::Greater:
        return store_flags<T>(a > b, to);
      default:
        return store_flags<T>((a > b) | (a == b), to);
    }
  }
};

template <typename T>
struct WhereStep {
  static constexpr std::array<int, 4> kSizes{
      1,
      sizeof(T),
      sizeof(T),
      sizeof(T)};

  C10_ALWAYS_INLINE void
  operator()(const char* flags, const char* yes, const char* no, char* to) {
    store(select(load_flags<T>(flags), load<T>(yes), load<T>(no)), to);
  }
};

// The op's own kernel gives a real operand an imaginary part of zero, and so
// does it with the factor of 1 or -1 in a sum. The products with that zero are
// kept here, since they decide the signs of zeros and turn Inf into NaN.
template <typename T, Elementwise Op>
struct ComplexStep {
  using V = Simd<T>;
  static constexpr bool kAdds = Op < Elementwise::MulByReal;
  static constexpr std::array<int, 3> kSizes{
      2 * sizeof(T),
      kAdds ? 2 * sizeof(T) : sizeof(T),
      2 * sizeof(T)};

  typename V::Mask underflows{};

  C10_ALWAYS_INLINE void operator()(const char* x, const char* y, char* to) {
    const V low = half<0>(x, y), high = half<1>(x, y);
    store(low, to);
    store(high, to + sizeof(V));
  }

 private:
  template <typename F, int... lane>
  static C10_ALWAYS_INLINE V
  by_lane(const F& f, std::integer_sequence<int, lane...>) {
    return typename V::Reg{f(lane)...};
  }
  template <typename F>
  static C10_ALWAYS_INLINE V by_lane(const F& f) {
    return by_lane(f, std::make_integer_sequence<int, V::kLanes>{});
  }

  // Each of half the lanes, for a real and an imaginary part.
  template <int Half>
  static C10_ALWAYS_INLINE V twice(V r) {
    return by_lane([&](int e) { return r.reg[(Half * V::kLanes + e) / 2]; });
  }

  // z times an imaginary zero.
  static C10_ALWAYS_INLINE V turned(V z, V zero) {
    const V signs = by_lane([](int e) { return T(e % 2 ? 1 : -1); });
    return by_lane([&](int e) { return z.reg[e ^ 1]; }) * (zero * signs);
  }

  template <int Half>
  C10_ALWAYS_INLINE V half(const char* x, const char* y) {
    const V zero(0), z = load<T>(x + Half * sizeof(V));
    if constexpr (kAdds) {
      const V w = load<T>(y + Half * sizeof(V));
      return z + ((Op == Elementwise::AddComplex ? w : -w) + turned(w, zero));
    } else if constexpr (Op == Elementwise::MulByReal) {
      const V r = twice<Half>(load<T>(y));
      const V product = z * r + turned(z, zero);
      underflows =
          underflows | ((product == zero) & !((z == zero) | (r == zero)));
      return product;
    } else {
      const V r = twice<Half>(load<T>(y));
      return select(
          r == zero,
          z * V(std::numeric_limits<T>::infinity()),
          (z + turned(z, with_sign_of(zero, -r))) *
              twice<Half>(V(1) / load<T>(y)));
    }
  }
};

template <typename Step>
bool is_exact(const Step&) {
  return true;
}
template <typename T>
bool is_exact(const ComplexStep<T, Elementwise::MulByReal>& step) {
  return !any(step.underflows);
}

template <typename T, typename Step, size_t... I>
bool run_steps(const char* const* inputs, char* output, int64_t size) {
  constexpr int64_t kLanes = Simd<T>::kLanes, kMostBytes = 2 * sizeof(Simd<T>);
  constexpr int64_t kOutput = Step::kSizes.back();
  const char* const from[] = {inputs[I]...};
  Step step;
  char last[kMostBytes];
  if (size < kLanes) {
    char padded[sizeof...(I)][kMostBytes] = {};
    (std::memcpy(padded[I], from[I], size * Step::kSizes[I]), ...);
    step(padded[I]..., last);
    std::memcpy(output, last, size * kOutput);
    return is_exact(step);
  }
  // The last step overlaps the one before it. It comes first, since the output
  // may lie on an input.
  const int64_t end = size - kLanes;
  step(from[I] + end * Step::kSizes[I]..., last);
  for (int64_t i = 0; i < end; i += kLanes) {
    step(from[I] + i * Step::kSizes[I]..., output + i * kOutput);
  }
  std::memcpy(output + end * kOutput, last, kLanes * kOutput);
  return is_exact(step);
}

template <typename T, Elementwise Op>
constexpr Loop loop_of() {
  if constexpr (Op == Elementwise::Where) {
    return &run_steps<T, WhereStep<T>, 0, 1, 2>;
  } else if constexpr (
      Op >= Elementwise::AddComplex && Op < Elementwise::Equal) {
    return &run_steps<T, ComplexStep<T, Op>, 0, 1>;
  } else {
    return &run_steps<T, RealStep<T, Op>, 0, 1>;
  }
}

// Mask is the first op that has a loop.
constexpr int kFirst = static_cast<int>(Elementwise::Mask),
              kCount =
                  static_cast<int>(Elementwise::GreaterOrEqual) + 1 - kFirst;

template <typename T, int... I>
Loop loop_of(Elementwise op, std::integer_sequence<int, I...>) {
  static constexpr Loop kLoops[] = {
      loop_of<T, static_cast<Elementwise>(kFirst + I)>()...};
  return kLoops[static_cast<int>(op) - kFirst];
}

inline Loop loop_of(Elementwise op, const ElementwiseCall& call) {
  const bool adds_complex =
      op == Elementwise::AddComplex || op == Elementwise::SubComplex;
  constexpr auto ops = std::make_integer_sequence<int, kCount>{};
  return call.inputs[1].element_size == (adds_complex ? 8 : 4)
      ? loop_of<float>(op, ops)
      : loop_of<double>(op, ops);
}

} // namespace loops
} // namespace CPU_CAPABILITY
} // namespace at::native::batched
