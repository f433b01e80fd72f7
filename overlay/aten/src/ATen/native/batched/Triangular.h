#pragma once

#include <ATen/native/batched/Matrix.h>

namespace at::native::batched {

enum class Triangle { Lower, Upper };
enum class Diagonal { Unit, Stored };

// B := inv(T) B, or inv(T^T) B, where T is one triangle of the square matrix A.
// Nothing outside T is read.
template <typename E>
C10_HOST_DEVICE void solve_triangular(
    Matrix<E> A,
    Triangle triangle,
    Diagonal diagonal,
    bool transpose,
    Matrix<E> B) {
  // Back substitution is forward substitution from the opposite corner.
  const int64_t n = A.rows;
  const bool forward = (triangle == Triangle::Lower) != transpose;
  const int64_t corner = forward ? 0 : n - 1;
  const int64_t step = forward ? 1 : -1;
  const int64_t down = step * (transpose ? A.ld : 1);
  const int64_t right = step * (transpose ? 1 : A.ld);

  for_each_tile<kTile<E>>(0, B.cols, [&](int64_t j, auto width) {
    constexpr int Width = decltype(width)::value;
    for (int64_t i = 0; i < n; ++i) {
      const E* row = &A(corner, corner) + i * down;
      E* x = &B(corner, j);
      E sum[Width];
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        sum[t] = x[i * step + t * B.ld];
      }
      for (int64_t k = 0; k < i; ++k, x += step) {
        const E a = row[k * right];
        BATCHED_UNROLL
        for (int t = 0; t < Width; ++t) {
          sum[t] = fnmadd(a, x[t * B.ld], sum[t]);
        }
      }
      if (diagonal == Diagonal::Stored) {
        const Divisor<E> divisor(row[i * right]);
        BATCHED_UNROLL
        for (int t = 0; t < Width; ++t) {
          sum[t] = divisor.divide(sum[t]);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        x[t * B.ld] = sum[t];
      }
    }
  });
}

} // namespace at::native::batched
