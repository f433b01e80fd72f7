#pragma once

#include <ATen/native/cpu/linalg_batched/Gather.h>
#include <ATen/native/cpu/linalg_batched/Shuffle.h>
#include <c10/util/complex.h>

#include <functional>
#include <numeric>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Where the elements of a block lie: a listed row, if there is one, repeated
// along dimensions that are innermost first.
struct BlockLayout {
  std::vector<int64_t> row;
  Gather<float>::Dims dims;

  // Turns an evenly spaced row into a dimension, and merges dimensions.
  void simplify() {
    Gather<float>::Dims merged;
    const auto append = [&](MatrixBatch::Dim dim) {
      if (!merged.empty() &&
          dim.stride == merged.back().size * merged.back().stride) {
        merged.back().size *= dim.size;
      } else if (dim.size > 1) {
        merged.push_back(dim);
      }
    };
    const auto length = static_cast<int64_t>(row.size());
    const int64_t step = length > 1 ? row[1] : 0;
    int64_t even = 0;
    while (even < length && row[even] == even * step) {
      ++even;
    }
    if (even == length) {
      append({length, step});
      row.clear();
    }
    std::for_each(dims.begin(), dims.end(), append);
    dims = std::move(merged);
  }

  int64_t size() const {
    int64_t size = std::max<int64_t>(row.size(), 1);
    for (const auto& dim : dims) {
      size *= dim.size;
    }
    return size;
  }

  // Keeps a part of the last dimension, and returns how that part repeats. The
  // part fills several whole vectors, and its source is a vector long.
  MatrixBatch::Dim keep_one_period(int64_t lanes) {
    if (dims.empty()) {
      return {1, 0};
    }
    const auto [whole, stride] = dims.back();
    const int64_t inner = size() / whole, step = lanes / std::gcd(inner, lanes);
    for (int64_t part = step; 2 * part <= whole; part += step) {
      if (part * inner >= 8 * lanes && (part - 1) * stride >= lanes &&
          whole % part == 0) {
        dims.back().size = part;
        return {whole / part, part * stride};
      }
    }
    return {1, 0};
  }

  std::vector<int64_t> offsets() const {
    std::vector<int64_t> all(size());
    std::copy(row.begin(), row.end(), all.begin());
    size_t done = std::max<size_t>(row.size(), 1);
    for (const auto& dim : dims) {
      const size_t inner = done;
      for (; done < inner * dim.size; ++done) {
        all[done] = all[done - inner] + dim.stride;
      }
    }
    return all;
  }
};

// Copies blocks of one layout to dense memory, in the way that suits it.
class BlockReader {
 public:
  BlockReader() = default;

  // `uses` is about how many blocks are going to be read.
  C10_NOINLINE
  BlockReader(BlockLayout layout, int64_t element_size, int64_t uses)
      : bytes_(layout.size() * element_size) {
    layout.simplify();
    const auto& dims = layout.dims;
    if (layout.row.empty() &&
        (dims.empty() || (dims.size() == 1 && dims[0].stride == 1))) {
      return;
    }
    element_size == 1       ? choose<uint8_t>(layout, uses)
        : element_size == 4 ? choose<float>(layout, uses)
        : element_size == 8 ? choose<double>(layout, uses)
                            : choose<c10::complex<double>>(layout, uses);
  }

  // Whether a block is dense already.
  bool is_dense() const {
    return !copy_;
  }

  void operator()(const void* from, void* to) const {
    if (is_dense()) {
      std::memcpy(to, from, bytes_);
    } else {
      copy_(from, to);
    }
  }

 private:
  // A Gather moves parts of vectors if it finds four neighbours. This is how
  // many windows are faster still. Otherwise a window costs about as much as
  // three elements.
  template <typename T>
  static int most_windows(const BlockLayout& layout) {
    constexpr int kMost = Shuffle<T>::kLanes * 3 / 8;
    const auto& dims = layout.dims;
    const bool has_neighbours = is_strided<T>(layout) && dims[0].size >= 4 &&
        (dims[0].stride <= 1 ||
         (dims.size() > 1 && dims[1].stride == 1 && dims[1].size >= 4));
    return !has_neighbours                           ? kMost
        : dims[0].size * sizeof(T) < isa::kBytes / 2 ? kMost / 2
                                                     : 0;
  }

  // Whether a Gather can take the layout.
  template <typename T>
  static bool is_strided(const BlockLayout& layout) {
    return std::is_floating_point_v<T> && layout.row.empty();
  }

  template <typename T>
  void choose(const BlockLayout& layout, int64_t uses) {
    // Finding the windows of a list takes as long as they save on some dozens
    // of passes through it.
    constexpr int64_t kFewestPasses = 64;
    BlockLayout period = layout;
    const auto repeats = period.keep_one_period(Shuffle<T>::kLanes);
    const int windows =
        uses * repeats.size < kFewestPasses ? 0 : most_windows<T>(layout);
    if (windows > 0 || !is_strided<T>(layout)) {
      Shuffle<T> shuffle(period.offsets(), repeats, windows);
      if (shuffle.has_windows() || !is_strided<T>(layout)) {
        return use<T>(std::move(shuffle));
      }
    }
    if constexpr (std::is_floating_point_v<T>) {
      use<T>(Gather<T>(layout.dims));
    }
  }

  template <typename T, typename Copy>
  void use(Copy copy) {
    copy_ = [copy = std::move(copy)](const void* from, void* to) {
      copy(static_cast<const T*>(from), static_cast<T*>(to));
    };
  }

  int64_t bytes_ = 0;
  std::function<void(const void*, void*)> copy_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
