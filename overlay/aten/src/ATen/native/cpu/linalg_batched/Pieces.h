#pragma once

#include <ATen/native/cpu/linalg_batched/Simd.h>

#include <algorithm>
#include <cstring>
#include <utility>

// The registers of Note [Products in tiles], and the arithmetic on them. An
// entry has the type E, which is float, double, or a c10::complex of either.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
using part_t = typename c10::scalar_value_type<E>::type;
template <typename E>
constexpr bool kIsComplex = c10::is_complex<E>::value;
// The entries in the widest register.
template <typename E>
constexpr int kEntries = isa::kBytes / sizeof(E);

// The first address from `at` on where a register lies within one cache line.
// It is less than kEntries<E> entries away.
template <typename E>
E* aligned(E* at) {
  return at + -reinterpret_cast<uintptr_t>(at) % isa::kBytes / sizeof(E);
}

// One bit for every four bytes of a register.
using WordMask = uint16_t;

template <typename E>
WordMask first_entries(int64_t count) {
  return static_cast<WordMask>((1u << (count * sizeof(E) / 4)) - 1);
}

// Whether a load or a store can leave out the end of a register at no cost.
#if defined(CPU_CAPABILITY_AVX512)
constexpr bool kHasMasks = true;
#else
constexpr bool kHasMasks = false;
#endif

// N neighbouring entries, in the narrowest register that holds them.
template <typename E, int N>
struct Piece {
  static constexpr int kBytes = std::max<int>((N == 3 ? 4 : N) * sizeof(E), 16);
  using Reg = Vector<part_t<E>, kBytes / sizeof(part_t<E>)>;

  static C10_ALWAYS_INLINE Reg load(const E* at) {
    if constexpr (N * sizeof(E) == kBytes) {
      Reg x;
      std::memcpy(&x, static_cast<const void*>(at), sizeof(x));
      return x;
    } else if constexpr (N == 1) {
      return (Reg)Words{word(at)};
    } else if constexpr (N == 2) {
      return (Reg)Words{word(at), word(at + 1)};
    } else {
      return (Reg)Words{word(at), word(at + 1), word(at + 2)};
    }
  }

  static C10_ALWAYS_INLINE void store(E* at, Reg x) {
    const auto put = [&](int first, auto value) {
      std::memcpy(static_cast<void*>(at + first), &value, sizeof(value));
    };
    const auto words = (Words)x;
    if constexpr (N * sizeof(E) == kBytes) {
      put(0, x);
    } else if constexpr (N == 1) {
      put(0, words[0]);
    } else {
      put(0, Vector<Word, 2>{words[0], words[1]});
      if constexpr (N == 3) {
        put(2, words[2]);
      }
    }
  }

#if defined(CPU_CAPABILITY_AVX512)
  static C10_ALWAYS_INLINE Reg load(const E* at, WordMask mask) {
    if constexpr (kBytes == 16) {
      return (Reg)_mm_maskz_loadu_ps(mask, at);
    } else if constexpr (kBytes == 32) {
      return (Reg)_mm256_maskz_loadu_ps(mask, at);
    } else {
      return (Reg)_mm512_maskz_loadu_ps(mask, at);
    }
  }

  static C10_ALWAYS_INLINE void store(E* at, Reg x, WordMask mask) {
    if constexpr (kBytes == 16) {
      _mm_mask_storeu_ps(at, mask, (__m128)x);
    } else if constexpr (kBytes == 32) {
      _mm256_mask_storeu_ps(at, mask, (__m256)x);
    } else {
      _mm512_mask_storeu_ps(at, mask, (__m512)x);
    }
  }
#endif

 private:
  // The bits of one entry. A piece of complex doubles fills its register.
  using Word = std::conditional_t<sizeof(E) == 4, float, double>;
  using Words = Vector<Word, kBytes / sizeof(Word)>;

  static C10_ALWAYS_INLINE Word word(const E* at) {
    Word bits;
    std::memcpy(&bits, static_cast<const void*>(at), sizeof(bits));
    return bits;
  }
};

template <typename Reg>
using LanesOf = std::make_index_sequence<sizeof(Reg) / sizeof(Reg{}[0])>;

template <typename Reg, typename T, size_t... I>
C10_ALWAYS_INLINE Reg alternating(T even, T odd, std::index_sequence<I...>) {
  return Reg{(I % 2 == 0 ? even : odd)...};
}

// Exchanges the real and the imaginary part of each entry.
template <typename Reg, size_t... I>
C10_ALWAYS_INLINE Reg swap_parts(Reg x, std::index_sequence<I...>) {
#ifdef __clang__
  return __builtin_shufflevector(x, x, (I ^ 1)...);
#else
  return __builtin_shuffle(x, decltype(x == x){static_cast<int>(I ^ 1)...});
#endif
}

// A piece that is ready to be multiplied by single entries. Whether a step is
// fused is never left to the compiler, which might choose differently for each
// size of tile. A complex step never is.
template <typename E, typename Reg, bool Fuses>
class Multiplicand {
 public:
  using T = part_t<E>;

  // A complex piece is turned by a right angle for the imaginary part of its
  // factor. This gives the signs of that turn, or those of the opposite one,
  // which has the effect of conjugating the factor.
  static C10_ALWAYS_INLINE Reg turn(bool is_opposite = false) {
    const Reg signs = alternating<Reg>(-T(0), T(0), LanesOf<Reg>{});
    return is_opposite ? -signs : signs;
  }

  static C10_ALWAYS_INLINE Reg turned(Reg x, Reg signs) {
    using Bits = decltype(x == x);
    return (Reg)((Bits)swap_parts(x, LanesOf<Reg>{}) ^ (Bits)signs);
  }

  C10_ALWAYS_INLINE explicit Multiplicand(Reg x, Reg signs = turn()) : x_(x) {
    if constexpr (kIsComplex<E>) {
      turned_ = turned(x, signs);
    }
  }

  // sum + factor * piece
  C10_ALWAYS_INLINE Reg add_to(Reg sum, const E& factor) const {
    if constexpr (kIsComplex<E>) {
      // With fused steps, a * conj(b) would not be the exact conjugate of
      // b * conj(a), and X X^H would not be Hermitian.
      return sum +
          (rounded(factor.real() - Reg{}, x_) +
           rounded(factor.imag() - Reg{}, turned_));
    } else {
      return add_to(sum, factor - Reg{});
    }
  }

  // The same with a real factor for each lane.
  C10_ALWAYS_INLINE Reg add_to(Reg sum, Reg factors) const {
    return Fuses ? isa::fmadd(factors, x_, sum) : sum + rounded(factors, x_);
  }

  // beta * old() + alpha * sum, where old() is not called if beta is zero.
  template <typename Old>
  static C10_ALWAYS_INLINE Reg
  combine(const E& beta, const Old& old, const E& alpha, Reg sum) {
    const Reg share =
        beta == E(0) ? Reg{} : Multiplicand(old()).add_to(Reg{}, beta);
    return Multiplicand(sum).add_to(share, alpha);
  }

 private:
  static C10_ALWAYS_INLINE Reg rounded(Reg a, Reg b) {
#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
    // The barrier spares the register of zeros that the general form uses up.
    Reg product = a * b;
    asm("" : "+v"(product));
    return product;
#else
    return isa::fmadd(a, b, Reg{});
#endif
  }

  Reg x_{}, turned_{};
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
