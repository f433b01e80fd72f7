#pragma once

#include <ATen/native/batched/Lane.h>

#include <cstdint>

namespace at::native::batched {

// A column-major matrix in memory that the caller owns. See Note [Lane types].
template <typename E>
struct Matrix {
  E* data;
  int64_t rows, cols, ld;

  BATCHED_INLINE E* column(int64_t j) const {
    return data + j * ld;
  }
  BATCHED_INLINE E& operator()(int64_t i, int64_t j) const {
    return data[i + j * ld];
  }
};

// How many columns an inner loop keeps in registers. Sizes are run-time values
// over such tiles, so that the code does not grow with the largest size.
template <typename E>
constexpr int kTile = is_complex_v<E> ? 2 : 4;

// Calls f(j, width) for tiles that cover the columns [begin, end), with the
// width as a std::integral_constant.
template <int Width, typename F>
BATCHED_INLINE void for_each_tile(int64_t begin, int64_t end, const F& f) {
  for (; begin + Width <= end; begin += Width) {
    f(begin, std::integral_constant<int, Width>{});
  }
  if constexpr (Width > 1) {
    for_each_tile<Width - 1>(begin, end, f);
  }
}

template <typename E>
BATCHED_INLINE void conjugate(Matrix<E> A) {
  if constexpr (is_complex_v<E>) {
    for (int64_t j = 0; j < A.cols; ++j) {
      for (int64_t i = 0; i < A.rows; ++i) {
        A(i, j).im = -A(i, j).im;
      }
    }
  }
}

} // namespace at::native::batched
