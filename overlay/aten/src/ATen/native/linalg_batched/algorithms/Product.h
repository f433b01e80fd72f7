#pragma once

#include <ATen/native/linalg_batched/algorithms/Cancellation.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

namespace at::native::batched {

// a * b + sum
template <typename V>
BATCHED_INLINE V add_product(V a, V b, V sum) {
  return fmadd(a, b, sum);
}

// With fused steps, a * conj(b) would not be the exact conjugate of
// b * conj(a), and X X^H would not be Hermitian.
template <typename V>
BATCHED_INLINE Complex<V>
add_product(Complex<V> a, Complex<V> b, Complex<V> sum) {
  return sum + rounded_product(a, b);
}

// Calls put(i, j, x) with each entry of A B, or of A^H B.
template <bool Adjoint, typename E, typename Put>
BATCHED_INLINE void multiply(Matrix<E> A, Matrix<E> B, const Put& put) {
  const auto left = [&](int64_t i, int64_t k) {
    return Adjoint ? conj(A(k, i)) : A(i, k);
  };
  for_each_tile<2>(0, B.cols, [&](int64_t j, auto width) {
    for_each_tile<kTile<E>>(
        0, Adjoint ? A.cols : A.rows, [&](int64_t i, auto height) {
          constexpr int Height = decltype(height)::value;
          constexpr int Size = Height * decltype(width)::value;
          E sum[Size];
          BATCHED_UNROLL
          for (int t = 0; t < Size; ++t) {
            sum[t] = E(real_t<E>(0));
          }
          for (int64_t k = 0; k < B.rows; ++k) {
            BATCHED_UNROLL
            for (int t = 0; t < Size; ++t) {
              sum[t] = add_product(
                  left(i + t % Height, k), B(k, j + t / Height), sum[t]);
            }
          }
          BATCHED_UNROLL
          for (int t = 0; t < Size; ++t) {
            put(i + t % Height, j + t / Height, sum[t]);
          }
        });
  });
}

} // namespace at::native::batched
