#pragma once

#include <ATen/native/batched/Lane.h>
#include <ATen/native/cpu/batched/Isa.h>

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
  // out[e][lane] = base[lanes[lane] + e], for e < Run.
  template <int Run>
  static C10_ALWAYS_INLINE void load(const T* base, const int64_t* lanes, Reg (&out)[Run]) {
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r) {
      out[r] = load_runs<Run, W>(base, lanes + r);
    }
    transpose_blocks<Run / 2>(out);
  }

  // The reverse, which clobbers `in`.
  template <int Run>
  static C10_ALWAYS_INLINE void store(T* base, const int64_t* lanes, Reg (&in)[Run]) {
    transpose_blocks<Run / 2>(in);
    BATCHED_UNROLL
    for (int r = 0; r < Run; ++r) {
      store_runs<Run, W>(base, lanes + r, in[r]);
    }
  }

 private:
  template <int N>
  using Bits = Vector<long long, N * sizeof(T) / sizeof(long long)>;

  // The runs of every Run-th lane, side by side.
  template <int Run, int N>
  static C10_ALWAYS_INLINE Vector<T, N> load_runs(const T* base, const int64_t* lanes) {
    if constexpr (N == Run) {
      Vector<T, N> run;
      std::memcpy(&run, base + *lanes, sizeof(run));
      return run;
    } else {
      return (Vector<T, N>)isa::join(
          (Bits<N / 2>)load_runs<Run, N / 2>(base, lanes),
          (Bits<N / 2>)load_runs<Run, N / 2>(base, lanes + N / 2));
    }
  }

  template <int Run, int N>
  static C10_ALWAYS_INLINE void store_runs(T* base, const int64_t* lanes, Vector<T, N> runs) {
    if constexpr (N == Run) {
      std::memcpy(base + *lanes, &runs, sizeof(runs));
    } else {
      Bits<N / 2> low, high;
      isa::split((Bits<N>)runs, low, high);
      store_runs<Run, N / 2>(base, lanes, (Vector<T, N / 2>)low);
      store_runs<Run, N / 2>(base, lanes + N / 2, (Vector<T, N / 2>)high);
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

  template <typename Pattern, int... e>
  static C10_ALWAYS_INLINE Reg shuffle(Reg a, Reg b, std::integer_sequence<int, e...>) {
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
