#pragma once

#include <ATen/native/cpu/linalg_batched/Simd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

// The inner loops of Note [Products in tiles].

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Some evenly spaced matrices.
template <typename T>
struct Strided {
  T* data;
  int64_t row, col, next;
};

// For each of `count` matrices, `tiles` tiles that lie below each other.
template <typename T>
struct TileJob {
  Strided<const T> A, B;
  Strided<T> C;
  int64_t count, tiles, depth;
  // Where a tile's last register starts. It may overlap the one before it.
  int64_t last;
  T beta, alpha;
};

template <typename T>
using TileLoop = void (*)(const TileJob<T>&);

// N neighbouring numbers, in the narrowest register that holds them.
template <typename T, int N>
struct Piece {
  static constexpr int kLanes = std::max<int>(N == 3 ? 4 : N, 16 / sizeof(T));
  using Reg = Vector<T, kLanes>;

  // factor * x + sum. The compiler must not choose whether this is fused, since
  // it might choose differently for each size of tile.
  static C10_ALWAYS_INLINE Reg add_product(T factor, Reg x, Reg sum) {
    return isa::fmadd(factor - Reg{}, x, sum);
  }

  static C10_ALWAYS_INLINE Reg load(const T* at) {
    if constexpr (N == kLanes) {
      Reg x;
      std::memcpy(&x, at, sizeof(x));
      return x;
    } else if constexpr (N == 1) {
      return Reg{at[0]};
    } else if constexpr (N == 2) {
      return Reg{at[0], at[1]};
    } else {
      return Reg{at[0], at[1], at[2]};
    }
  }

  static C10_ALWAYS_INLINE void store(T* at, Reg x) {
    if constexpr (N == kLanes) {
      std::memcpy(at, &x, sizeof(x));
    } else if constexpr (N == 1) {
      at[0] = x[0];
    } else {
      const Vector<T, 2> pair{x[0], x[1]};
      std::memcpy(at, &pair, sizeof(pair));
      if constexpr (N == 3) {
        at[2] = x[2];
      }
    }
  }
};

// Tiles of Height rows, each of which is Width pieces of N numbers.
template <typename T, int N, int Width, int Height>
void multiply_rows(const TileJob<T>& shared_job) {
  using P = Piece<T, N>;
  using Reg = typename P::Reg;
  const TileJob<T> job = shared_job;
  const auto start = [&](int w) {
    return w == 0 || w + 1 < Width ? w * N : job.last;
  };
  const bool is_plain = job.beta == 0 && job.alpha == 1;
  for (int64_t matrix = 0; matrix < job.count; ++matrix) {
    const T* rows = job.A.data + matrix * job.A.next;
    const T* const B = job.B.data + matrix * job.B.next;
    T* c = job.C.data + matrix * job.C.next;
    for (int64_t tile = 0; tile < job.tiles; ++tile) {
      Reg sum[Height][Width] = {};
      const T *a = rows + tile * Height * job.A.row, *b = B;
      int64_t left = job.depth;
      do {
        Reg row[Width];
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          row[w] = P::load(b + start(w));
        }
        BATCHED_UNROLL
        for (int i = 0; i < Height; ++i) {
          const T factor = a[i * job.A.row];
          BATCHED_UNROLL
          for (int w = 0; w < Width; ++w) {
            sum[i][w] = P::add_product(factor, row[w], sum[i][w]);
          }
        }
        a += job.A.col;
        b += job.B.row;
        BATCHED_FORGET(a);
      } while (--left > 0);

      if (C10_UNLIKELY(!is_plain)) {
        const T* old = c;
        BATCHED_UNROLL
        for (int i = 0; i < Height; ++i, old += job.C.row) {
          BATCHED_UNROLL
          for (int w = 0; w < Width; ++w) {
            const Reg share = job.beta == 0
                ? Reg{}
                : P::add_product(job.beta, P::load(old + start(w)), Reg{});
            sum[i][w] = P::add_product(job.alpha, sum[i][w], share);
          }
        }
      }
      BATCHED_UNROLL
      for (int i = 0; i < Height; ++i, c += job.C.row) {
        BATCHED_FORGET(c);
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          P::store(c + start(w), sum[i][w]);
        }
      }
    }
  }
}

template <typename T, int W>
C10_ALWAYS_INLINE T sum_of_lanes(Vector<T, W> x) {
  if constexpr (W == 2) {
    return x[0] + x[1];
  } else {
    Vector<T, W / 2> halves[2];
    std::memcpy(halves, &x, sizeof(x));
    return sum_of_lanes<T, W / 2>(halves[0] + halves[1]);
  }
}

// Tiles of Height by Width entries, each of which is a dot product of dense
// vectors with at least N numbers.
template <typename T, int N, int Width, int Height>
void multiply_dots(const TileJob<T>& shared_job) {
  using P = Piece<T, N>;
  using Reg = typename P::Reg;
  using Mask = decltype(Reg{} == Reg{});
  const TileJob<T> job = shared_job;
  // The last register overlaps the one before it, and drops what they share.
  const int64_t whole = (job.depth - 1) / N * N;
  Mask is_new{};
  for (int lane = 0; lane < N; ++lane) {
    is_new[lane] = job.depth - N + lane >= whole ? -1 : 0;
  }
  for (int64_t matrix = 0; matrix < job.count; ++matrix) {
    const T* const b = job.B.data + matrix * job.B.next;
    for (int64_t top = 0; top < job.tiles * Height; top += Height) {
      const T* const a = job.A.data + matrix * job.A.next + top * job.A.row;
      T* const c = job.C.data + matrix * job.C.next + top * job.C.row;
      Reg sum[Height][Width] = {};
      const auto step = [&](int64_t k, const auto& read) {
        BATCHED_UNROLL
        for (int i = 0; i < Height; ++i) {
          BATCHED_UNROLL
          for (int w = 0; w < Width; ++w) {
            sum[i][w] = isa::fmadd(
                read(a + i * job.A.row + k),
                read(b + w * job.B.col + k),
                sum[i][w]);
          }
        }
      };
      for (int64_t k = 0; k < whole; k += N) {
        step(k, [](const T* at) { return P::load(at); });
      }
      step(job.depth - N, [&](const T* at) {
        return (Reg)((Mask)P::load(at) & is_new);
      });
      BATCHED_UNROLL
      for (int i = 0; i < Height; ++i) {
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          T& entry = c[i * job.C.row + w * job.C.col];
          const Reg share = job.beta == 0
              ? Reg{}
              : P::add_product(job.beta, Reg{entry}, Reg{});
          const Reg dot{sum_of_lanes<T, N>(sum[i][w])};
          entry = P::add_product(job.alpha, dot, share)[0];
        }
      }
    }
  }
}

// The loops for tiles of one width.
template <typename T>
struct TileLoops {
  // With these heights, the sums fit into 16 registers.
  static constexpr int height_for(int width) {
    return width == 2 ? 6 : width == 4 ? 3 : 4;
  }

  int height;
  // For each height from 1.
  std::array<TileLoop<T>, 6> by_height;

  template <int N, int Width>
  static const TileLoops& rows() {
    static constexpr TileLoops kLoops = list_rows<N, Width>(
        std::make_integer_sequence<int, height_for(Width)>{});
    return kLoops;
  }

  template <int N, int Width>
  static const TileLoops& dots() {
    static constexpr TileLoops kLoops =
        list_dots<N, Width>(std::make_integer_sequence<int, 4>{});
    return kLoops;
  }

 private:
  template <int N, int Width, int... I>
  static constexpr TileLoops list_rows(std::integer_sequence<int, I...>) {
    return {sizeof...(I), {&multiply_rows<T, N, Width, I + 1>...}};
  }

  template <int N, int Width, int... I>
  static constexpr TileLoops list_dots(std::integer_sequence<int, I...>) {
    return {sizeof...(I), {&multiply_dots<T, N, Width, I + 1>...}};
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
