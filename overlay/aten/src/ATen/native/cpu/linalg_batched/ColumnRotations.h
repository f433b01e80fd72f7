#pragma once

#include <ATen/native/cpu/linalg_batched/Columns.h>
#include <ATen/native/linalg_batched/algorithms/Rotations.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>

#include <vector>

// Note [Sharing the sweeps]
// Each matrix is made tridiagonal or bidiagonal alone: see Note [Columns in
// vectors]. The QR sweeps are one long chain of roots and quotients, so a few
// matrices then share them, one to a lane. Each lane hands its rotations to the
// vectors of its own matrix. No result depends on which matrices share.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// How many matrices share the sweeps, if each has `entries` in its bases. All
// threads get about the same number of matrices.
template <typename E>
int64_t matrices_per_sweep(int64_t count, int64_t entries) {
  // More vectors than these would leave the cache.
  constexpr int64_t kMostBases = 8, kMostBytes = 2 << 20;
  int64_t most = real_t<E>::kLanes;
  if (entries > 0) {
    const int64_t bytes = entries * sizeof(E);
    most = std::min({most, kMostBases, at::divup(kMostBytes, bytes)});
  }
  const int64_t threads = at::get_num_threads();
  return at::divup(count, threads * at::divup(count, threads * most));
}

// The eigenvectors or singular vectors of one matrix. Rotations are held back,
// and then applied to a few rows at a time, which stay in the nearest cache.
// Columns that change places stay where they are in memory.
template <typename V>
class Basis {
  using T = number_t<V>;

 public:
  // Rotations are real, so they treat a complex row as two real ones.
  template <typename E, int Parts = is_complex_v<E> ? 2 : 1>
  explicit Basis(Matrix<E> Q)
      : data_(reinterpret_cast<V*>(Q.data)), rows_(Parts * Q.rows) {
    for (int64_t j = 0; j < Q.cols; ++j) {
      offsets_[j] = static_cast<int>(j * Parts * Q.ld);
    }
  }

  C10_ALWAYS_INLINE void rotate(T c, T s, int64_t p, int64_t q) {
    held_[count_++] = {c, s, offsets_[p], offsets_[q]};
    if (count_ == held_.size()) {
      flush();
    }
  }

  void swap(int64_t p, int64_t q) {
    std::swap(offsets_[p], offsets_[q]);
  }

  // A column with all its rotations applied.
  Matrix<V> column(int64_t j) {
    if (count_ > 0) {
      flush();
    }
    return {data_ + offsets_[j], rows_, 1, 0};
  }

 private:
  C10_NOINLINE void flush() {
    for_each_tile<3>(0, rows_, [&](int64_t i, auto height) {
      apply<decltype(height)::value>(data_ + i);
    });
    count_ = 0;
  }

  // In a sweep, each rotation's second column is the next one's first.
  template <int Height>
  C10_ALWAYS_INLINE void apply(V* rows) const {
    for (size_t r = 0; r < count_;) {
      int at = held_[r].first;
      V x[Height];
      BATCHED_UNROLL
      for (int t = 0; t < Height; ++t) {
        x[t] = rows[at + t];
      }
      for (; r < count_ && held_[r].first == at; at = held_[r++].second) {
        const V c(held_[r].c), s(held_[r].s);
        BATCHED_UNROLL
        for (int t = 0; t < Height; ++t) {
          const V z = rows[held_[r].second + t];
          rows[at + t] = fmadd(c, x[t], s * z);
          x[t] = fnmadd(s, x[t], c * z);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Height; ++t) {
        rows[at + t] = x[t];
      }
    }
  }

  struct Held {
    T c, s;
    // The offsets of its two columns.
    int first, second;
  };

  V* data_;
  int64_t rows_;
  std::array<int, kMaxTiledSide> offsets_;
  std::array<Held, 384> held_;
  size_t count_ = 0;
};

// The bases of the matrices in the first lanes. The iterations take this in
// place of a Matrix of lanes.
template <typename V>
struct Bases {
  Basis<V>* of;
  // As in a Matrix, this is zero if no vectors are wanted.
  int64_t rows;
  int64_t count;

  Bases(std::vector<Basis<V>>& bases, int64_t height)
      : of(bases.data()),
        rows(height),
        count(static_cast<int64_t>(bases.size())) {}

  friend C10_ALWAYS_INLINE void
  rotate_columns(Rotation<V> G, Bases bases, int64_t p, int64_t q) {
    for (int64_t lane = 0; lane < bases.count; ++lane) {
      if (const auto s = number_at(&G.s, lane); s != 0) {
        bases.of[lane].rotate(number_at(&G.c, lane), s, p, q);
      }
    }
  }

  friend void swap_columns(mask_t<V> mask, Bases bases, int64_t p, int64_t q) {
    const V swaps = select(mask, V(1), V(0));
    for (int64_t lane = 0; lane < bases.count && any(mask); ++lane) {
      bases.of[lane].swap(p, number_at(&swaps, lane) > 0 ? q : p);
    }
  }

  friend void scale_column(Bases bases, int64_t j, V factors) {
    for (int64_t lane = 0; lane < bases.count; ++lane) {
      if (const auto factor = number_at(&factors, lane); factor != 1) {
        scale_column(bases.of[lane].column(j), 0, V(factor));
      }
    }
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
