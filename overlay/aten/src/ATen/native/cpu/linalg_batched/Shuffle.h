#pragma once

#include <ATen/native/cpu/linalg_batched/Isa.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {
namespace isa {

// merge() replaces each lane of `old` whose place is not negative with the lane
// at that place of `from`. The vectors hold bytes or 32-bit words.
#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)

constexpr bool kCanMerge = true;

template <typename Reg>
C10_ALWAYS_INLINE Reg merge(Reg old, Reg from, Reg places) {
  if constexpr (sizeof(old[0]) == 1) {
    const __m128i moved = _mm_shuffle_epi8((__m128i)from, (__m128i)places);
    return (Reg)_mm_blendv_epi8(moved, (__m128i)old, (__m128i)places);
  } else {
#if defined(CPU_CAPABILITY_AVX512)
    return (Reg)_mm512_mask_permutexvar_epi32(
        (__m512i)old,
        _mm512_cmpge_epi32_mask((__m512i)places, __m512i{}),
        (__m512i)places,
        (__m512i)from);
#else
    const __m256 moved =
        _mm256_permutevar8x32_ps((__m256)from, (__m256i)places);
    return (Reg)_mm256_blendv_ps(moved, (__m256)old, (__m256)places);
#endif
  }
}

#else

constexpr bool kCanMerge = false;

template <typename Reg>
Reg merge(Reg, Reg, Reg) = delete;

#endif

} // namespace isa

// Copies the elements at a list of offsets to dense memory. A vector of the
// result usually draws on a few windows of the source, each a vector long. It
// then takes one load and one permutation for each window. No window reaches
// past the elements that are listed.
template <typename T>
class Shuffle {
  using Word = std::conditional_t<sizeof(T) == 1, int8_t, int32_t>;
  static constexpr int kBytes = sizeof(T) == 1 ? 16 : isa::kBytes;
  using Reg = Vector<Word, kBytes / sizeof(Word)>;

 public:
  static constexpr int kLanes = kBytes / sizeof(T);

  // The list is gone through `repeats.size` times, each time `repeats.stride`
  // further on. If the average vector needs more than `most_windows`, the
  // elements are copied one by one.
  Shuffle(
      std::vector<int64_t> offsets,
      MatrixBatch::Dim repeats,
      int most_windows)
      : offsets_(std::move(offsets)), repeats_(repeats) {
    if (isa::kCanMerge && most_windows > 0 && offsets_.size() >= kLanes &&
        !find_windows(most_windows)) {
      counts_.clear();
    }
  }

  bool has_windows() const {
    return !counts_.empty();
  }

  void operator()(const T* from, T* to) const {
    const auto repeat = [&](const auto& copy) {
      for (int64_t r = 0; r < repeats_.size; ++r) {
        copy(from + r * repeats_.stride, to + r * offsets_.size());
      }
    };
    if constexpr (isa::kCanMerge) {
      if (has_windows()) {
        return repeat([&](const T* x, T* y) { copy_windows(x, y); });
      }
    }
    repeat([&](const T* x, T* y) { copy_elements(x, y); });
  }

 private:
  void copy_elements(const T* from, T* to) const {
    const int64_t* const offsets = offsets_.data();
    const size_t size = offsets_.size();
#pragma GCC unroll 4
    for (size_t i = 0; i < size; ++i) {
      std::memcpy(static_cast<void*>(to + i), from + offsets[i], sizeof(T));
    }
  }

  // The last vector overlaps the one before it.
  int64_t start_of_vector(int64_t index) const {
    return std::min<int64_t>(index * kLanes, offsets_.size() - kLanes);
  }

  bool find_windows(size_t most) {
    constexpr int64_t kDone = std::numeric_limits<int64_t>::max();
    constexpr int kWords = sizeof(T) / sizeof(Word);
    const size_t vectors = (offsets_.size() + kLanes - 1) / kLanes;
    span_ = *std::max_element(offsets_.begin(), offsets_.end()) + 1;
    const int64_t last_start = std::max<int64_t>(span_ - kLanes, 0);
    counts_.resize(vectors);
    for (size_t v = 0; v < vectors; ++v) {
      int64_t left[kLanes];
      std::copy_n(&offsets_[start_of_vector(v)], kLanes, left);
      int64_t lowest = *std::min_element(left, left + kLanes);
      for (; lowest != kDone; ++counts_[v]) {
        const int64_t start = std::min(lowest, last_start);
        Word places[kLanes * kWords];
        lowest = kDone;
        for (int lane = 0; lane < kLanes; ++lane) {
          const int64_t place = left[lane] - start;
          const bool is_inside = place < kLanes;
          for (int w = 0; w < kWords; ++w) {
            places[lane * kWords + w] =
                static_cast<Word>(is_inside ? place * kWords + w : -1);
          }
          left[lane] = is_inside ? kDone : left[lane];
          lowest = std::min(lowest, left[lane]);
        }
        starts_.push_back(start);
        std::memcpy(&places_.emplace_back().reg, places, kBytes);
      }
      // The first vectors get some slack, since they need not be typical.
      if (starts_.size() > most * std::min(v + 3, vectors)) {
        return false;
      }
    }
    return true;
  }

  void copy_windows(const T* from, T* to) const {
    T padded[kLanes];
    if (span_ < kLanes) {
      std::fill(std::copy_n(from, span_, padded), padded + kLanes, T{});
      from = padded;
    }
    const int64_t* start = starts_.data();
    const Places* places = places_.data();
    T* const last = to + offsets_.size() - kLanes;
    for (const int count : counts_) {
      Reg result{};
      for (int w = 0; w < count; ++w) {
        Reg window;
        std::memcpy(&window, from + *start++, kBytes);
        result = isa::merge(result, window, places++->reg);
      }
      to = std::min(to, last);
      std::memcpy(static_cast<void*>(to), &result, kBytes);
      to += kLanes;
    }
  }

  struct Places {
    Reg reg;
  };

  std::vector<int64_t> offsets_;
  MatrixBatch::Dim repeats_;
  int64_t span_ = 0;
  // The number of windows of each vector, and then all windows in turn.
  std::vector<int> counts_;
  std::vector<int64_t> starts_;
  std::vector<Places> places_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
