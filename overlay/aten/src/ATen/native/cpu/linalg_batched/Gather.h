#pragma once

#include <ATen/native/cpu/linalg_batched/Transpose.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <algorithm>
#include <vector>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Copies blocks of one shape and any strides to dense memory. The shape's loops
// run once, to list the moves. A copy is then one flat loop, however short the
// dimensions are.
template <typename T>
class Gather {
 public:
  using Dims = c10::SmallVector<MatrixBatch::Dim, 6>;

  Gather() = default;

  // The dimensions are innermost first.
  C10_NOINLINE explicit Gather(Dims dims) {
    dims.resize(std::max<size_t>(dims.size(), 2), {1, 0});
    across_ = dims[0].stride;
    length_ = dims[0].size;
    if (length_ >= kWide && choose_vectors<kWide>(dims)) {
      return;
    }
    if (length_ >= kNarrow && choose_vectors<kNarrow>(dims)) {
      return;
    }
    copy_ = &copy_elements;
    list(from_, dims, 1, 1);
  }

  void operator()(const T* from, T* to) const {
    copy_(*this, from, to);
  }

 private:
  // Wider vectors would rarely fit into a row.
  static constexpr int kWide = std::min(isa::kBytes, 32) / sizeof(T);
  static constexpr int kNarrow = std::min(kWide, 4);

  template <int W>
  bool choose_vectors(Dims dims) {
    const auto [size, stride] = dims[1];
    int height = 1;
    if (across_ <= 1) {
      copy_ = across_ == 1 ? &copy_runs<W, /*Repeats=*/false>
                           : &copy_runs<W, /*Repeats=*/true>;
    } else if (stride == 1 && size >= kNarrow) {
      height = kNarrow;
      copy_ = &copy_tiles<W, kNarrow>;
    } else if (stride == 1 && size == across_) {
      height = static_cast<int>(size);
      copy_ = size == 2 ? &copy_tiles<W, 2> : &copy_tiles<W, 3>;
    } else {
      return false;
    }
    list(from_, dims, W, height);
    int64_t dense = 1;
    for (auto& dim : dims) {
      dim.stride = std::exchange(dense, dense * dim.size);
    }
    list(to_, dims, W, height);
    return true;
  }

  // Lists the offsets of tiles that cover the first two dimensions, at each
  // place in the others. A last tile overlaps the one before it.
  static void
  list(std::vector<int64_t>& offsets, const Dims& dims, int width, int height) {
    const auto step = [&](size_t d) {
      return d == 0 ? width : d == 1 ? height : 1;
    };
    size_t total = 1, done = 1;
    for (size_t d = 0; d < dims.size(); ++d) {
      total *= (dims[d].size + step(d) - 1) / step(d);
    }
    offsets.resize(total);
    for (size_t d = 0; d < dims.size(); ++d) {
      const size_t inner = done;
      for (int64_t i = step(d); i < dims[d].size; i += step(d)) {
        const int64_t shift =
            std::min(i, dims[d].size - step(d)) * dims[d].stride;
        for (size_t e = 0; e < inner; ++e) {
          offsets[done++] = offsets[e] + shift;
        }
      }
    }
  }

  template <int W, bool Repeats>
  static void copy_runs(const Gather& self, const T* from, T* to) {
    const int64_t* target = self.to_.data();
    for (const int64_t source : self.from_) {
      Vector<T, W> run;
      if constexpr (Repeats) {
        run = pick([&](int) { return from[source]; }, Lanes<W>{});
      } else {
        std::memcpy(&run, from + source, sizeof(run));
      }
      std::memcpy(to + *target++, &run, sizeof(run));
    }
  }

  // A tile that is lower than kNarrow has no gaps between its columns.
  template <int W, int Height>
  static void copy_tiles(const Gather& self, const T* from, T* to) {
    [[maybe_unused]] const int64_t across = self.across_;
    const int64_t length = self.length_;
    const int64_t* target = self.to_.data();
    for (const int64_t source : self.from_) {
      Vector<T, W> rows[Height];
      if constexpr (Height == kNarrow) {
        Transpose<T, W>::load(from + source, across, rows);
      } else {
        Transpose<T, W>::load_packed(from + source, rows);
      }
      T* const corner = to + *target++;
      BATCHED_UNROLL
      for (int r = 0; r < Height; ++r) {
        std::memcpy(corner + r * length, &rows[r], sizeof(rows[r]));
      }
    }
  }

  static void copy_elements(const Gather& self, const T* from, T* to) {
    const int64_t* at = self.from_.data();
    const int64_t* const end = at + self.from_.size();
    for (; end - at >= kNarrow; at += kNarrow, to += kNarrow) {
      const auto run =
          pick([&](int e) { return from[at[e]]; }, Lanes<kNarrow>{});
      std::memcpy(to, &run, sizeof(run));
    }
    for (; at < end; ++at, ++to) {
      std::memcpy(to, from + *at, sizeof(T));
    }
  }

  template <int W>
  using Lanes = std::make_integer_sequence<int, W>;

  template <typename F, int... e>
  static C10_ALWAYS_INLINE Vector<T, sizeof...(e)> pick(
      const F& element,
      std::integer_sequence<int, e...>) {
    return Vector<T, sizeof...(e)>{element(e)...};
  }

  void (*copy_)(const Gather&, const T*, T*) = nullptr;
  // The stride and the size of the innermost dimension.
  int64_t across_ = 0, length_ = 0;
  std::vector<int64_t> from_, to_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
