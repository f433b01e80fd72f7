#pragma once

#include <ATen/native/cpu/linalg_batched/ProductTiles.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

// Copies chunks of 16-bit matrices to floats and back.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Converts as many numbers as a register has floats, as c10 converts one.
class Conversion {
 public:
  static constexpr int kCount = kEntries<float>;

  static C10_ALWAYS_INLINE void convert(const BFloat16* from, float* to) {
    // GCC 12 would widen each half of the register by itself.
#if defined(CPU_CAPABILITY_AVX512)
    put(to, (Wide)_mm512_cvtepu16_epi32(get<__m256i>(from)) << 16);
#elif defined(CPU_CAPABILITY_AVX2)
    put(to, (Wide)_mm256_cvtepu16_epi32(get<__m128i>(from)) << 16);
#else
    put(to, __builtin_convertvector(get<Narrow>(from), Wide) << 16);
#endif
  }

  static C10_ALWAYS_INLINE void convert(const float* from, BFloat16* to) {
    const auto x = get<Vector<float, kCount>>(from);
    const auto bits = (Wide)x;
    const Wide nearest = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    const Wide result = x == x ? nearest : Wide{} + 0x7fc0;
    put(to, __builtin_convertvector(result, Narrow));
  }

  static C10_ALWAYS_INLINE void convert(const Half* from, float* to) {
#if defined(CPU_CAPABILITY_AVX512)
    put(to, _mm512_cvtph_ps(get<__m256i>(from)));
#elif defined(CPU_CAPABILITY_AVX2)
    put(to, _mm256_cvtph_ps(get<__m128i>(from)));
#else
    std::copy_n(from, kCount, to);
#endif
  }

  static C10_ALWAYS_INLINE void convert(const float* from, Half* to) {
#if defined(CPU_CAPABILITY_AVX512)
    put(to, _mm512_cvtps_ph(get<__m512>(from), _MM_FROUND_TO_NEAREST_INT));
#elif defined(CPU_CAPABILITY_AVX2)
    put(to, _mm256_cvtps_ph(get<__m256>(from), _MM_FROUND_TO_NEAREST_INT));
#else
    std::copy_n(from, kCount, to);
#endif
  }

 private:
  using Narrow = Vector<uint16_t, kCount>;
  using Wide = Vector<uint32_t, kCount>;

  template <typename Reg>
  static C10_ALWAYS_INLINE Reg get(const void* at) {
    Reg x;
    std::memcpy(&x, at, sizeof(x));
    return x;
  }

  template <typename Reg>
  static C10_ALWAYS_INLINE void put(void* at, Reg x) {
    std::memcpy(at, &x, sizeof(x));
  }
};

template <typename From, typename To>
C10_ALWAYS_INLINE void convert_run(const From* from, To* to, int64_t length) {
  constexpr int kCount = Conversion::kCount;
  if (length < kCount) {
#if defined(CPU_CAPABILITY_AVX512)
    const auto first = [&](size_t size) {
      return (uint64_t{1} << length * size) - 1;
    };
    From in[64 / sizeof(From)];
    To out[kCount];
    _mm512_storeu_si512(in, _mm512_maskz_loadu_epi8(first(sizeof(From)), from));
    Conversion::convert(in, out);
    if constexpr (sizeof(To) == 2) {
      _mm256_mask_storeu_epi8(
          to,
          first(2),
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(out)));
    } else {
      _mm512_mask_storeu_epi8(to, first(4), _mm512_loadu_si512(out));
    }
#else
    std::copy_n(from, length, to);
#endif
    return;
  }
  for (int64_t i = 0; i < length - kCount; i += kCount) {
    Conversion::convert(from + i, to + i);
  }
  Conversion::convert(from + length - kCount, to + length - kCount);
}

// The floats that stand in for a chunk of one operand. They keep its strides as
// far as it is compact, so that they can be converted in long runs.
class Widened {
 public:
  // The runs of an input may include short gaps, and those of an output none.
  Widened(const MatrixBatch& batch, bool is_output)
      : is_transposed_(!is_output && batch.row_stride < batch.col_stride),
        dims_{
            {batch.cols, batch.col_stride},
            {batch.rows, batch.row_stride},
            batch.dims[0]} {
    if (is_transposed_) {
      std::swap(dims_[0], dims_[1]);
    }
    int64_t span = 1;
    for (int d = 0; d < 3; ++d) {
      const auto [size, stride] = dims_[d];
      const bool is_near = is_output ? stride == span : stride <= 2 * span;
      const bool joins = joined_ == d && (size == 1 || is_near);
      joined_ += joins;
      strides_[d] = joins || stride == 0 ? stride : span;
      matrix_span_ = span;
      span += (size - 1) * strides_[d];
    }
  }

  // The number of floats for `count` matrices.
  int64_t span(int64_t count) const {
    return matrix_span_ + (count - 1) * strides_[2];
  }

  template <typename F>
  Strided<F> strided(F* floats) const {
    return {
        floats,
        strides_[!is_transposed_],
        strides_[is_transposed_],
        strides_[2]};
  }

  template <typename S>
  void widen(const S* from, float* to, int64_t count) const {
    for_each_run(count, [&](int64_t narrow, int64_t wide, int64_t length) {
      convert_run(from + narrow, to + wide, length);
    });
  }

  template <typename S>
  void narrow(const float* from, S* to, int64_t count) const {
    for_each_run(count, [&](int64_t narrow, int64_t wide, int64_t length) {
      convert_run(from + wide, to + narrow, length);
    });
  }

 private:
  template <typename Action>
  void for_each_run(int64_t count, const Action& action) const {
    int64_t sizes[] = {dims_[0].size, dims_[1].size, count}, length = 1;
    for (int d = 0; d < 3; ++d) {
      if (d < joined_ || strides_[d] == 0) {
        length += (std::exchange(sizes[d], 1) - 1) * strides_[d];
      }
    }
    for (int64_t h = 0; h < sizes[2]; ++h) {
      for (int64_t i = 0; i < sizes[1]; ++i) {
        for (int64_t j = 0; j < sizes[0]; ++j) {
          action(
              h * dims_[2].stride + i * dims_[1].stride + j * dims_[0].stride,
              h * strides_[2] + i * strides_[1] + j * strides_[0],
              length);
        }
      }
    }
  }

  bool is_transposed_;
  // Innermost first. The first `joined_` of them make up one run.
  MatrixBatch::Dim dims_[3];
  int joined_ = 0;
  int64_t strides_[3] = {}, matrix_span_ = 0;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
