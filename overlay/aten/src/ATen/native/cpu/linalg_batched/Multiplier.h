#pragma once

#include <ATen/Parallel.h>
#include <ATen/native/cpu/linalg_batched/Gather.h>
#include <ATen/native/cpu/linalg_batched/PackedRows.h>
#include <ATen/native/cpu/linalg_batched/ProductTiles.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>

// Chooses the loops for a product, and runs them on a chunk of its batch. See
// Note [Products in tiles].

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// A chunk of this size stays in the nearest cache.
template <typename E>
constexpr int64_t kChunkEntries = 16384 / sizeof(E);

template <typename E>
constexpr int kDotEntries = std::min(isa::kBytes, kDotBytes) / sizeof(E);

// Some neighbouring columns of the result, as wide as one tile, and the equal
// panels that follow them.
template <typename E>
struct Panel {
  const TileLoops<E>* loops;
  int64_t first, cols, repeats = 1;
};

template <typename E>
using Panels = c10::SmallVector<Panel<E>, 8>;

// Covers a row with pieces. Only the last two of a panel overlap, so no entry
// is updated twice.
template <typename E, bool Fuses, int N = kEntries<E>>
Panels<E> row_panels(int64_t rows, int64_t cols) {
  using Loops = TileLoops<E>;
  if constexpr (kHasMasks && N * sizeof(E) > 16) {
    if (2 * cols <= N) {
      return row_panels<E, Fuses, N / 2>(rows, cols);
    }
  } else if constexpr (!kHasMasks && N > 1) {
    if (cols < N) {
      return row_panels<E, Fuses, N <= 4 ? N - 1 : N / 2>(rows, cols);
    }
  }
  if (cols <= N) {
    return {{&Loops::template rows<Fuses, N, 1>(), 0, cols}};
  }
  Panels<E> panels;
  if constexpr (N == kEntries<E> || (N >= 4 && !kHasMasks)) {
    for (int64_t first = 0; first < cols;) {
      const int64_t pieces = at::divup(cols - first, N);
      const Loops* loops = &Loops::template rows<Fuses, N, 2>();
      int64_t width = 2;
      if constexpr (N == kEntries<E>) {
        if (rows <= 3 && pieces >= 4 && pieces != 5) {
          // A low tile has to be wide, or each sum waits for its own last step.
          loops = &Loops::template rows<Fuses, N, 4>();
          width = 4;
        } else if (pieces != 2 && pieces != 4) {
          loops = &Loops::template rows<Fuses, N, 3>();
          width = 3;
        }
      }
      const int64_t taken = std::min(width * N, cols - first);
      if (!panels.empty() && panels.back().loops == loops &&
          panels.back().cols == taken) {
        ++panels.back().repeats;
      } else {
        panels.push_back({loops, first, taken});
      }
      first += taken;
    }
  }
  return panels;
}

template <typename E>
Panels<E> dot_panels(int64_t cols) {
  using Loops = TileLoops<E>;
  Panels<E> panels;
  if (cols >= 2) {
    panels.push_back(
        {&Loops::template dots<kDotEntries<E>, 2>(), 0, 2, cols / 2});
  }
  if (cols % 2 != 0) {
    panels.push_back({&Loops::template dots<kDotEntries<E>, 1>(), cols - 1, 1});
  }
  return panels;
}

// The functions below change their job in place, because a copy of it would
// have to wait for the stores of the last tiles.
template <typename E>
void multiply_tiles(const TileLoops<E>& loops, int64_t rows, TileJob<E>& job) {
  job.tiles = static_cast<uint32_t>(rows) / loops.height;
  const int64_t done = job.tiles * loops.height;
  if (done > 0) {
    loops.by_height[loops.height - 1](job);
  }
  if (done < rows) {
    job.A.data += done * job.A.row;
    job.C.data += done * job.C.row;
    job.tiles = 1;
    loops.by_height[rows - done - 1](job);
  }
}

// The tiles' own loop runs over the matrices or over the equal panels,
// whichever are more.
template <typename E>
void multiply_panels(const Panels<E>& panels, int64_t rows, TileJob<E>& job) {
  const E *const A = job.A.data, *const B = job.B.data;
  E* const C = job.C.data;
  for (const Panel<E>& panel : panels) {
    job.cols = panel.cols;
    int64_t calls = panel.repeats, in_A = 0, in_B = panel.cols * job.B.col,
            in_C = panel.cols * job.C.col;
    const auto exchange_loops = [&, exchanges = calls > job.count] {
      if (exchanges) {
        std::swap(calls, job.count);
        std::swap(in_A, job.A.next);
        std::swap(in_B, job.B.next);
        std::swap(in_C, job.C.next);
      }
    };
    exchange_loops();
    for (int64_t call = 0; call < calls; ++call) {
      job.A.data = A + call * in_A;
      job.B.data = B + call * in_B + panel.first * job.B.col;
      job.C.data = C + call * in_C + panel.first * job.C.col;
      multiply_tiles(*panel.loops, rows, job);
    }
    exchange_loops();
  }
  job.C.data = C;
}

// A long inner side is summed in parts of this length, which keeps its rounding
// errors small.
template <typename E>
int64_t part_length(Summation summation, int64_t k) {
  // MKL cuts its fused sums of floats at the same places.
  constexpr int64_t kLongestFusedSum = 192;
  if (summation == Summation::Fused && k > kLongestFusedSum) {
    return std::min(k / 2, kLongestFusedSum);
  }
  // Each lane of a dot product has a sum of its own.
  return std::min(
      k,
      summation == Summation::Dots ? 256 * kDotEntries<E> : kLongestRoundedSum);
}

template <typename E>
class Multiplier {
 public:
  // What a thread keeps from one chunk to the next.
  struct Scratch {
    c10::SmallVector<E, kChunkEntries<E> + kEntries<E>> dense;
    // The shared B that `dense` holds.
    const E* source = nullptr;
  };

  // For jobs that have the strides of `chunk`, and either its count or that of
  // the rest of `line` matrices.
  Multiplier(const TiledProduct& product, const TileJob<E>& chunk, int64_t line)
      : m_(product.C.rows),
        n_(product.C.cols),
        k_(product.A.cols),
        part_(part_length<E>(product.summation, k_)),
        count_(chunk.count),
        B_(chunk.B),
        shares_B_(chunk.B.next == 0) {
    if (product.summation == Summation::Dots) {
      panels_ = dot_panels<E>(n_);
      return;
    }
    const bool fuses = product.summation == Summation::Fused;
    gathers_ = n_ > 1 && chunk.B.col != 1;
    if constexpr (!kIsComplex<E>) {
      // Packing takes longer to plan than a few rows take to multiply.
      if (product.C.count * m_ >= 32) {
        plan_packing(chunk, fuses);
      }
    }
    if (!packed_) {
      constexpr bool kMayFuse = !std::is_same_v<E, c10::complex<double>>;
      panels_ = fuses ? row_panels<E, kMayFuse>(m_, n_)
                      : row_panels<E, false>(m_, n_);
    }
    // Listing the moves does not pay for few entries, or for a few long rows
    // that have to move entry by entry.
    lists_ = gathers_ && sizeof(E) == sizeof(Word) &&
        product.C.count * k_ * n_ > kFewGathered &&
        (k_ >= 4 || n_ < 16 || (chunk.B.row == 1 && chunk.B.col == k_));
    if (lists_) {
      list_moves(line);
    }
  }

  void operator()(TileJob<E>&& job, Scratch& scratch) const {
    const E *const A = job.A.data, *const B = job.B.data;
    for (int64_t done = 0; done < k_; done += part_, job.beta = E(1)) {
      job.depth = std::min(part_, k_ - done);
      job.A.data = A + done * job.A.col;
      job.B.data = B + done * B_.row;
      if (gathers_) {
        job.B = gathered(gather(job, scratch), job.depth);
      }
      if constexpr (!kIsComplex<E>) {
        if (packed_) {
          (*packed_)(job);
          continue;
        }
      }
      multiply_panels(panels_, m_, job);
    }
  }

 private:
  // A complex float moves as one double.
  using Word = std::conditional_t<sizeof(E) == 4, float, double>;

  Strided<const E> gathered(const E* dense, int64_t depth) const {
    return {dense, n_, 1, shares_B_ ? 0 : n_ * depth};
  }

  void plan_packing(TileJob<E> job, bool fuses) {
    packed_ = PackedRows<E>::plan(job, m_, n_, fuses);
    if (packed_) {
      gathers_ = false;
    } else if (gathers_) {
      job.B = gathered(nullptr, k_);
      packed_ = PackedRows<E>::plan(job, m_, n_, fuses);
    }
  }

  void list_moves(int64_t line) {
    const auto moves_for = [&](int64_t rows, int64_t count) {
      return Gather<Word>(
          {{n_, B_.col}, {rows, B_.row}, {shares_B_ ? 1 : count, B_.next}});
    };
    moves_[0] = moves_for(part_, count_);
    if (k_ % part_ != 0 || line % count_ != 0) {
      moves_[1] = part_ < k_ ? moves_for(k_ % part_, 1)
                             : moves_for(part_, line % count_);
    }
  }

  // Returns a dense copy of the job's B.
  const E* gather(const TileJob<E>& job, Scratch& scratch) const {
    const E* from = job.B.data;
    const int64_t count = shares_B_ ? 1 : job.count, depth = job.depth, n = n_;
    const auto room = static_cast<size_t>(count * depth * n + kEntries<E>);
    if (scratch.dense.size() < room) {
      scratch.dense.resize_for_overwrite(room);
    }
    E* const dense = aligned(scratch.dense.data());
    if (shares_B_ && std::exchange(scratch.source, from) == from) {
      return dense;
    }
    if (lists_) {
      moves_[depth < part_ || job.count < count_](
          reinterpret_cast<const Word*>(from), reinterpret_cast<Word*>(dense));
      return dense;
    }
    const int64_t row = B_.row, col = B_.col;
    E* to = dense;
    for (int64_t matrix = 0; matrix < count; ++matrix, from += B_.next) {
      for (int64_t i = 0; i < depth; ++i) {
        for (int64_t j = 0; j < n; ++j) {
          *to++ = from[i * row + j * col];
        }
      }
    }
    return dense;
  }

  int64_t m_, n_, k_, part_, count_;
  // Only its strides are used.
  Strided<const E> B_;
  bool shares_B_, gathers_ = false, lists_ = false;
  Panels<E> panels_;
  std::optional<PackedRows<part_t<E>>> packed_;
  // The second serves the last part of the inner side, or of a line.
  Gather<Word> moves_[2];
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
