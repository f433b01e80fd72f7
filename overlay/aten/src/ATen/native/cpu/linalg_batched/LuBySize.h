#pragma once

#include <ATen/native/linalg_batched/algorithms/LuFixed.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

#include <array>
#include <utility>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// lu_factor and lu_solve on scratch matrices, by the code made for their number
// of rows where there is some.
template <typename E>
class LuBySize {
  using V = real_t<E>;

 public:
  explicit LuBySize(int64_t rows)
      : fixed_(
            rows <= kFixedRows
                ? routines(rows, std::make_integer_sequence<int, kFixedRows>{})
                : nullptr) {}

  C10_ALWAYS_INLINE void factor(
      Matrix<E> A,
      V* pivots,
      Pivoting pivoting,
      Prefetcher<E> prefetcher) const {
    if (fixed_ && pivoting != Pivoting::None) {
      fixed_->factor(A.data, A.cols, pivots, pivoting, prefetcher);
    } else {
      lu_factor(A, pivots, pivoting, prefetcher);
    }
  }

  C10_ALWAYS_INLINE void
  solve(Matrix<E> LU, RowSwaps<V> swaps, bool transpose, Matrix<E> B) const {
    if (fixed_ && !swaps.upwards) {
      fixed_->solve[transpose](LU.data, swaps.pivots, B.data, B.cols);
    } else {
      lu_solve(LU, swaps, transpose, B);
    }
  }

 private:
  // As many as 16 registers hold.
  static constexpr int kFixedRows = is_complex_v<E> ? 8 : 16;

  struct Routines {
    void (*factor)(E*, int64_t, V*, Pivoting, Prefetcher<E>);
    void (*solve[2])(const E*, const V*, E*, int64_t);
  };

  template <int M>
  using Fixed = FixedLu<E, M, scratch_ld(M)>;

  template <int... I>
  static const Routines* routines(
      int64_t rows,
      std::integer_sequence<int, I...>) {
    static constexpr Routines kTable[] = {
        {&Fixed<I + 1>::template factor<Prefetcher<E>>,
         {&Fixed<I + 1>::template solve<false>,
          &Fixed<I + 1>::template solve<true>}}...};
    return &kTable[rows - 1];
  }

  const Routines* fixed_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
