#pragma once

#include <ATen/native/cpu/linalg_batched/Pieces.h>

#include <array>

// The inner loops of Note [Products in tiles].

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Some evenly spaced matrices.
template <typename E>
struct Strided {
  E* data;
  int64_t row, col, next;
};

// For each of `count` matrices, `tiles` tiles that lie below each other.
template <typename E>
struct TileJob {
  Strided<const E> A, B;
  Strided<E> C;
  int64_t count, tiles, depth;
  // The number of columns in a tile. If they do not fill its registers, the
  // last register overlaps the one before it, or the only one is masked.
  int64_t cols;
  E beta, alpha;
  bool conjugates_A, conjugates_B;

  bool is_plain() const {
    return beta == E(0) && alpha == E(1);
  }
};

template <typename E>
using TileLoop = void (*)(const TileJob<E>&);

// Tiles of Height rows, each of which is Width pieces of N entries.
template <typename E, bool Fuses, int N, int Width, int Height>
__attribute__((flatten)) void multiply_rows(const TileJob<E>& shared_job) {
  using T = part_t<E>;
  using P = Piece<E, N>;
  using Reg = typename P::Reg;
  using Row = Multiplicand<E, Reg, Fuses>;
  // To be fused, the steps with real and with imaginary factors have separate
  // sums. X X^H is then Hermitian all the same.
  constexpr bool kSplits = kIsComplex<E> && Fuses;
  constexpr bool kIsMasked = kHasMasks && Width == 1;
  const TileJob<E> job = shared_job;
  [[maybe_unused]] const WordMask mask =
      kIsMasked ? first_entries<E>(job.cols) : 0;
  [[maybe_unused]] const auto start = [&](int w) {
    return w == 0 || w + 1 < Width ? w * N : job.cols - N;
  };
  const auto load = [&](const E* row, [[maybe_unused]] int w) {
    if constexpr (kIsMasked) {
      return P::load(row, mask);
    } else {
      return P::load(row + start(w));
    }
  };
  // A conj(B) is computed as the conjugate of conj(A) B.
  const Reg turn = Row::turn(job.conjugates_A != job.conjugates_B);
  const bool conjugates = kIsComplex<E> && job.conjugates_B,
             is_plain = job.is_plain();
  for (int64_t matrix = 0; matrix < job.count; ++matrix) {
    const E* rows = job.A.data + matrix * job.A.next;
    const E* const B = job.B.data + matrix * job.B.next;
    E* c = job.C.data + matrix * job.C.next;
    for (int64_t tile = 0; tile < job.tiles; ++tile) {
      Reg sum[Height][Width] = {};
      [[maybe_unused]] Reg crossed[Height][Width] = {};
      const auto for_each_sum = [&](const auto& action) {
        BATCHED_UNROLL
        for (int i = 0; i < Height; ++i) {
          BATCHED_UNROLL
          for (int w = 0; w < Width; ++w) {
            action(sum[i][w], i, w);
          }
        }
      };
      const E *a = rows + tile * Height * job.A.row, *b = B;
      int64_t left = job.depth;
      do {
        Reg row[Width];
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          row[w] = load(b, w);
        }
        for_each_sum([&](Reg& x, int i, int w) {
          const E& factor = a[i * job.A.row];
          if constexpr (kSplits) {
            x = isa::fmadd(factor.real() - Reg{}, row[w], x);
            crossed[i][w] =
                isa::fmadd(factor.imag() - Reg{}, row[w], crossed[i][w]);
          } else {
            x = Row(row[w], turn).add_to(x, factor);
          }
        });
        a += job.A.col;
        b += job.B.row;
        BATCHED_FORGET(a);
      } while (--left > 0);

      if constexpr (kSplits) {
        for_each_sum([&](Reg& x, int i, int w) {
          x += Row::turned(crossed[i][w], turn);
        });
      }
      if (conjugates) {
        // Adding zero keeps a zero positive, as a sum of the conjugates would.
        const Reg signs = alternating<Reg>(T(1), T(-1), LanesOf<Reg>{});
        for_each_sum(
            [&](Reg& x, int, int) { x = isa::fmadd(x, signs, Reg{}); });
      }
      if (C10_UNLIKELY(!is_plain)) {
        for_each_sum([&](Reg& x, int i, int w) {
          const auto old = [&] { return load(c + i * job.C.row, w); };
          x = Row::combine(job.beta, old, job.alpha, x);
        });
      }
      BATCHED_UNROLL
      for (int i = 0; i < Height; ++i, c += job.C.row) {
        BATCHED_FORGET(c);
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          if constexpr (kIsMasked) {
            P::store(c, sum[i][w], mask);
          } else {
            P::store(c + start(w), sum[i][w]);
          }
        }
      }
    }
  }
}

// Adds the halves of a register to each other until two lanes are left.
template <typename T, int W>
C10_ALWAYS_INLINE Vector<T, 2> fold_lanes(Vector<T, W> x) {
  if constexpr (W == 2) {
    return x;
  } else {
    Vector<T, W / 2> halves[2];
    std::memcpy(halves, &x, sizeof(x));
    return fold_lanes<T, W / 2>(halves[0] + halves[1]);
  }
}

// Tiles of Height by Width entries, each of which is a dot product of dense
// vectors with at least N entries.
template <typename E, int N, int Width, int Height>
__attribute__((flatten)) void multiply_dots(const TileJob<E>& shared_job) {
  using T = part_t<E>;
  using P = Piece<E, N>;
  using Reg = typename P::Reg;
  using Mask = decltype(Reg{} == Reg{});
  using One = Piece<E, 1>;
  using Entry = Multiplicand<E, typename One::Reg, /*Fuses=*/true>;
  constexpr int kLanes = sizeof(Reg) / sizeof(T);
  const TileJob<E> job = shared_job;
  // The last register overlaps the one before it, and drops what they share.
  const int64_t whole = (job.depth - 1) / N * N;
  Mask is_new{};
  for (int lane = 0; lane < kLanes; ++lane) {
    is_new[lane] = job.depth - N + lane * N / kLanes >= whole ? -1 : 0;
  }
  const T of_A = job.conjugates_A ? -1 : 1, of_B = job.conjugates_B ? -1 : 1;
  const bool is_plain = job.is_plain();
  for (int64_t matrix = 0; matrix < job.count; ++matrix) {
    const E* const b = job.B.data + matrix * job.B.next;
    for (int64_t top = 0; top < job.tiles * Height; top += Height) {
      const E* const a = job.A.data + matrix * job.A.next + top * job.A.row;
      E* const c = job.C.data + matrix * job.C.next + top * job.C.row;
      // The four real products of complex entries have a sum each, so that
      // X X^H is Hermitian although the steps are fused.
      Reg straight[Height][Width] = {}, crossed[Height][Width] = {};
      const auto step = [&](int64_t k, const auto& read) {
        BATCHED_UNROLL
        for (int i = 0; i < Height; ++i) {
          BATCHED_UNROLL
          for (int w = 0; w < Width; ++w) {
            const Reg x = read(a + i * job.A.row + k),
                      y = read(b + w * job.B.col + k);
            straight[i][w] = isa::fmadd(x, y, straight[i][w]);
            if constexpr (kIsComplex<E>) {
              crossed[i][w] =
                  isa::fmadd(x, swap_parts(y, LanesOf<Reg>{}), crossed[i][w]);
            }
          }
        }
      };
      for (int64_t k = 0; k < whole; k += N) {
        step(k, [](const E* at) { return P::load(at); });
      }
      step(job.depth - N, [&](const E* at) {
        return (Reg)((Mask)P::load(at) & is_new);
      });
      BATCHED_UNROLL
      for (int i = 0; i < Height; ++i) {
        BATCHED_UNROLL
        for (int w = 0; w < Width; ++w) {
          const auto same = fold_lanes<T, kLanes>(straight[i][w]),
                     mixed = fold_lanes<T, kLanes>(crossed[i][w]);
          typename One::Reg dot{same[0] + same[1]};
          if constexpr (kIsComplex<E>) {
            dot = typename One::Reg{
                same[0] - of_A * of_B * same[1],
                of_B * mixed[0] + of_A * mixed[1] + T(0)};
          }
          E* const entry = c + i * job.C.row + w * job.C.col;
          if (C10_UNLIKELY(!is_plain)) {
            const auto old = [&] { return One::load(entry); };
            dot = Entry::combine(job.beta, old, job.alpha, dot);
          }
          One::store(entry, dot);
        }
      }
    }
  }
}

// The loops for tiles of one width.
template <typename E>
struct TileLoops {
  // With these heights, the sums fit into the registers.
  static constexpr int height_for(int width, bool fuses) {
    if (kIsComplex<E> && fuses && isa::kBytes < 64) {
      return std::min(4, 6 / width);
    }
    return width == 2 && !kIsComplex<E> ? 6 : width == 4 ? 3 : 4;
  }

  int height;
  // For each height from 1.
  std::array<TileLoop<E>, 6> by_height;

  template <bool Fuses, int N, int Width>
  static const TileLoops& rows() {
    static constexpr TileLoops kLoops = list_rows<Fuses, N, Width>(
        std::make_integer_sequence<int, height_for(Width, Fuses)>{});
    return kLoops;
  }

  template <int N, int Width>
  static const TileLoops& dots() {
    static constexpr TileLoops kLoops =
        list_dots<N, Width>(std::make_integer_sequence<int, 4>{});
    return kLoops;
  }

 private:
  template <bool Fuses, int N, int Width, int... I>
  static constexpr TileLoops list_rows(std::integer_sequence<int, I...>) {
    return {sizeof...(I), {&multiply_rows<E, Fuses, N, Width, I + 1>...}};
  }

  template <int N, int Width, int... I>
  static constexpr TileLoops list_dots(std::integer_sequence<int, I...>) {
    return {sizeof...(I), {&multiply_dots<E, N, Width, I + 1>...}};
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
