#pragma once

#include <ATen/native/cpu/linalg_batched/Isa.h>
#include <ATen/native/linalg_batched/algorithms/Lane.h>

#include <cstring>
#include <utility>

// Register transposes between a run of neighbouring numbers in each of W
// matrices, and vectors that hold one number of every matrix.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename T, int W>
class Transpose {
  using Reg = Vector<T, W>;

 public:
  // out[e][lane] = base[offset of the lane + e], for e < Run. `lanes` is a
  // table of offsets, or the stride between lanes.
  template <int Run, typename Lanes>
  static C10_ALWAYS_INLINE void
  load(const T* base, Lanes lanes, Reg (&out)[Run]) {
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r, skip(base, lanes, 1)) {
      out[r] = load_runs<Run, W>(base, lanes);
    }
    transpose_blocks<Run / 2>(out);
  }

  // The reverse, which clobbers `in`.
  template <int Run, typename Lanes>
  static C10_ALWAYS_INLINE void store(T* base, Lanes lanes, Reg (&in)[Run]) {
    transpose_blocks<Run / 2>(in);
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r, skip(base, lanes, 1)) {
      store_runs<Run, W>(base, lanes, in[r]);
    }
  }

  // out[e][lane] = base[lane * Run + e]: whole vectors are loaded, for runs
  // that are too short to fill part of one.
  template <int Run>
  static C10_ALWAYS_INLINE void load_packed(const T* base, Reg (&out)[Run]) {
    Reg in[Run];
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r) {
      std::memcpy(&in[r], base + r * W, sizeof(Reg));
    }
    unpack(in, out);
  }

  template <int Run>
  static C10_ALWAYS_INLINE void store_packed(T* base, const Reg (&in)[Run]) {
    Reg out[Run];
    pack(in, out);
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r) {
      std::memcpy(base + r * W, &out[r], sizeof(Reg));
    }
  }

 private:
  template <int N>
  using Bits = Vector<long long, N * sizeof(T) / sizeof(long long)>;

  template <typename P>
  static C10_ALWAYS_INLINE void skip(P*& base, int64_t stride, int lanes) {
    base += lanes * stride;
    // Or compilers keep an address for each lane, and run out of registers.
    BATCHED_FORGET(base);
  }
  template <typename P>
  static C10_ALWAYS_INLINE void skip(P*&, const int64_t*& table, int lanes) {
    table += lanes;
  }
  static C10_ALWAYS_INLINE int64_t offset(int64_t stride, int lane) {
    return lane * stride;
  }
  static C10_ALWAYS_INLINE int64_t offset(const int64_t* table, int lane) {
    return table[lane];
  }

  // The runs of every Run-th lane from First, side by side.
  template <int Run, int N, int First = 0, typename Lanes>
  static C10_ALWAYS_INLINE Vector<T, N> load_runs(const T* base, Lanes lanes) {
    if constexpr (N == Run) {
      Vector<T, N> run;
      std::memcpy(&run, base + offset(lanes, First), sizeof(run));
      return run;
    } else {
      return (Vector<T, N>)isa::join(
          (Bits<N / 2>)load_runs<Run, N / 2, First>(base, lanes),
          (Bits<N / 2>)load_runs<Run, N / 2, First + N / 2>(base, lanes));
    }
  }

  template <int Run, int N, int First = 0, typename Lanes>
  static C10_ALWAYS_INLINE void
  store_runs(T* base, Lanes lanes, Vector<T, N> runs) {
    if constexpr (N == Run) {
      std::memcpy(base + offset(lanes, First), &runs, sizeof(runs));
    } else {
      Bits<N / 2> low, high;
      isa::split((Bits<N>)runs, low, high);
      store_runs<Run, N / 2, First>(base, lanes, (Vector<T, N / 2>)low);
      store_runs<Run, N / 2, First + N / 2>(
          base, lanes, (Vector<T, N / 2>)high);
    }
  }

  // Patterns give the source of element e among those of two registers.
  // Exchange: the even (or odd) blocks of Size elements, of each in turn.
  template <int Size, int Odd>
  struct Exchange {
    static constexpr int source(int e) {
      return (e & ~Size) + Odd * Size + (e & Size ? W : 0);
    }
  };
  // Zip: the low (or high) half of every four elements, interleaved.
  template <int High>
  struct Zip {
    static constexpr int source(int e) {
      return (e & ~3) + 2 * High + (e & 3) / 2 + (e & 1) * W;
    }
  };

  // Merge: register Out of the transpose of a row-major Rows x Cols matrix
  // takes its elements from register In, and keeps those from the registers
  // before.
  template <int Rows, int Cols, int Out, int In>
  struct Merge {
    static constexpr int source(int e) {
      const int flat = (Out * W + e) % Rows * Cols + (Out * W + e) / Rows;
      return flat / W == In ? W + flat % W : In == 1 && flat < W ? flat : e;
    }
  };

  // Blend: the second register's element, where that has to move by Step.
  template <int Run, int Step>
  struct Blend {
    static constexpr int source(int e) {
      return (e % Run) & Step ? W + e : e;
    }
  };
  // These two sort an entry of runs of an odd length by lane, and undo that.
  template <int Run, int Entry>
  struct ToLanes {
    static constexpr int source(int lane) {
      return (lane * Run + Entry) % W;
    }
  };
  template <int Run, int Entry>
  struct FromLanes {
    static constexpr int source(int e) {
      int lane = 0;
      while (ToLanes<Run, Entry>::source(lane) != e) {
        ++lane;
      }
      return lane;
    }
  };

  template <typename Pattern, int... e>
  static C10_ALWAYS_INLINE Reg
  shuffle(Reg a, Reg b, std::integer_sequence<int, e...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pattern::source(e)...);
#else
    return __builtin_shuffle(a, b, decltype(a == b){Pattern::source(e)...});
#endif
  }

  template <typename First, typename Second>
  static C10_ALWAYS_INLINE void shuffle_pair(Reg& a, Reg& b) {
    constexpr auto elements = std::make_integer_sequence<int, W>{};
    const Reg first = shuffle<First>(a, b, elements);
    b = shuffle<Second>(a, b, elements);
    a = first;
  }

  template <int Rows, int Cols, int Out, int In, int N>
  static C10_ALWAYS_INLINE Reg merge(const Reg (&in)[N]) {
    if constexpr (In == 0) {
      return in[0];
    } else {
      return shuffle<Merge<Rows, Cols, Out, In>>(
          merge<Rows, Cols, Out, In - 1>(in),
          in[In],
          std::make_integer_sequence<int, W>{});
    }
  }

  template <int Rows, int Cols, int N, int... Out>
  static C10_ALWAYS_INLINE void transpose_flat(
      const Reg (&in)[N],
      Reg (&out)[N],
      std::integer_sequence<int, Out...>) {
    ((out[Out] = merge<Rows, Cols, Out, N - 1>(in)), ...);
  }

  // `flat` holds W runs, one after the other, and entries[e] holds the entry e
  // of each. An even run is split into its even and its odd entries.
  template <int Run>
  static C10_ALWAYS_INLINE void unpack(
      const Reg (&flat)[Run],
      Reg (&entries)[Run]) {
    constexpr auto all = std::make_integer_sequence<int, Run>{};
    if constexpr (Run <= 3) {
      transpose_flat<W, Run>(flat, entries, all);
    } else if constexpr (Run % 2 == 1) {
      unpack_odd(flat, entries, all);
    } else {
      Reg halves[2][Run / 2], parts[2][Run / 2];
      BATCHED_UNROLL
      for (int r = 0; r < Run / 2; ++r) {
        Reg pair[2];
        unpack({flat[2 * r], flat[2 * r + 1]}, pair);
        halves[0][r] = pair[0];
        halves[1][r] = pair[1];
      }
      unpack(halves[0], parts[0]);
      unpack(halves[1], parts[1]);
      BATCHED_UNROLL
      for (int e = 0; e < Run; ++e) {
        entries[e] = parts[e % 2][e / 2];
      }
    }
  }

  template <int Run>
  static C10_ALWAYS_INLINE void pack(
      const Reg (&entries)[Run],
      Reg (&flat)[Run]) {
    constexpr auto all = std::make_integer_sequence<int, Run>{};
    if constexpr (Run <= 3) {
      transpose_flat<Run, W>(entries, flat, all);
    } else if constexpr (Run % 2 == 1) {
      pack_odd(entries, flat, all);
    } else {
      Reg halves[2][Run / 2], parts[2][Run / 2];
      BATCHED_UNROLL
      for (int e = 0; e < Run; ++e) {
        parts[e % 2][e / 2] = entries[e];
      }
      pack(parts[0], halves[0]);
      pack(parts[1], halves[1]);
      BATCHED_UNROLL
      for (int r = 0; r < Run / 2; ++r) {
        Reg pair[2];
        pack({halves[0][r], halves[1][r]}, pair);
        flat[2 * r] = pair[0];
        flat[2 * r + 1] = pair[1];
      }
    }
  }

  // If Run is odd, element p of flat[r] is the entry (r W + p) % Run of its
  // run, and no two runs have the same entry at the same p. So flat[r] becomes
  // register r W % Run, and each element moves p registers on, in a circle.
  // Every register then holds one entry of all runs, and only needs sorting.
  template <int Run, int... R>
  static C10_ALWAYS_INLINE void unpack_odd(
      const Reg (&flat)[Run],
      Reg (&entries)[Run],
      std::integer_sequence<int, R...>) {
    Reg x[Run];
    ((x[R * W % Run] = flat[R]), ...);
    move_on</*Direction=*/1>(x);
    ((entries[R] = shuffle<ToLanes<Run, R>>(
          x[R], x[R], std::make_integer_sequence<int, W>{})),
     ...);
  }

  template <int Run, int... R>
  static C10_ALWAYS_INLINE void pack_odd(
      const Reg (&entries)[Run],
      Reg (&flat)[Run],
      std::integer_sequence<int, R...>) {
    Reg x[Run] = {shuffle<FromLanes<Run, R>>(
        entries[R], entries[R], std::make_integer_sequence<int, W>{})...};
    move_on</*Direction=*/-1>(x);
    ((flat[R] = x[R * W % Run]), ...);
  }

  // Moves element p of each register p registers on, or back. It takes one step
  // for each bit of that distance.
  template <int Direction, int Step = 1, int Run>
  static C10_ALWAYS_INLINE void move_on(Reg (&x)[Run]) {
    if constexpr (Step < Run && Step < W) {
      Reg moved[Run];
      BATCHED_UNROLL
      for (int r = 0; r < Run; ++r) {
        moved[r] = shuffle<Blend<Run, Step>>(
            x[r],
            x[(r + Run - Direction * Step) % Run],
            std::make_integer_sequence<int, W>{});
      }
      BATCHED_UNROLL
      for (int r = 0; r < Run; ++r) {
        x[r] = moved[r];
      }
      move_on<Direction, 2 * Step>(x);
    }
  }

  // Transposes every Run x Run block, by exchanging ever smaller quarters.
  template <int Size, int Run>
  static C10_ALWAYS_INLINE void transpose_blocks(Reg (&r)[Run]) {
    if constexpr (Size == 2 && sizeof(T) == 4) {
      // Exchanging single 32-bit elements is not one instruction; zipping is.
      BATCHED_UNROLL
      for (int i = 0; i < Run; i += 4) {
        shuffle_pair<Zip<0>, Zip<1>>(r[i], r[i + 2]);
        shuffle_pair<Zip<0>, Zip<1>>(r[i + 1], r[i + 3]);
        shuffle_pair<Zip<0>, Zip<1>>(r[i], r[i + 1]);
        shuffle_pair<Zip<0>, Zip<1>>(r[i + 2], r[i + 3]);
      }
    } else if constexpr (Size > 0) {
      BATCHED_UNROLL
      for (int i = 0; i < Run; ++i) {
        if ((i & Size) == 0) {
          shuffle_pair<Exchange<Size, 0>, Exchange<Size, 1>>(r[i], r[i + Size]);
        }
      }
      transpose_blocks<Size / 2>(r);
    }
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
