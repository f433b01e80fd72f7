#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>

// One product routine for the algorithms that are chains of products.

namespace at::native::batched {

// A matrix, or its adjoint, as a factor of a product.
template <typename E>
struct Factor {
  const E* data;
  int64_t cols, down, right;
  bool conjugated;

  BATCHED_INLINE Factor(Matrix<E> A, bool adjoint = false)
      : data(A.data),
        cols(adjoint ? A.rows : A.cols),
        down(adjoint ? A.ld : 1),
        right(adjoint ? 1 : A.ld),
        conjugated(adjoint) {}
};

template <typename E>
BATCHED_INLINE Factor<E> adjoint(Matrix<E> A) {
  return {A, /*adjoint=*/true};
}

// What C becomes: A B, -A B, C + A B or C - A B.
enum class Update { Product, Negative, Add, Subtract };

// C has to lie apart from A and B.
template <typename E>
BATCHED_SUBROUTINE void update(
    const Matrix<E>& result,
    Update how,
    const Factor<std::common_type_t<E>>& left,
    const Factor<std::common_type_t<E>>& right) {
  using V = real_t<E>;
  const Matrix<E> C = result;
  const Factor<E> A = left, B = right;
  const bool adds = how == Update::Add || how == Update::Subtract;
  const V sign(how == Update::Product || how == Update::Add ? 1 : -1);
  const V of_A(A.conjugated ? -1 : 1), of_B(B.conjugated ? -1 : 1);
  const auto read = [](E x, [[maybe_unused]] V imaginary_sign) {
    if constexpr (is_complex_v<E>) {
      x.im = x.im * imaginary_sign;
    }
    return x;
  };
  for_each_tile<is_complex_v<E> ? 2 : 3>(0, C.cols, [&](int64_t j, auto width) {
    for_each_tile<kTile<E>>(0, C.rows, [&](int64_t i, auto height) {
      constexpr int Width = decltype(width)::value;
      constexpr int Height = decltype(height)::value;
      E sum[Width * Height];
      BATCHED_UNROLL
      for (E& x : sum) {
        x = E(V(0));
      }
      const E *a = A.data + i * A.down, *b = B.data + j * B.right;
      for (int64_t k = 0; k < A.cols; ++k, a += A.right, b += B.down) {
        BATCHED_UNROLL
        for (int t = 0; t < Width * Height; ++t) {
          sum[t] = fmadd(
              read(a[t / Width * A.down], of_A),
              read(b[t % Width * B.right], of_B),
              sum[t]);
        }
      }
      E* const c = &C(i, j);
      BATCHED_UNROLL
      for (int t = 0; t < Width * Height; ++t) {
        E& entry = c[t / Width + t % Width * C.ld];
        entry = adds ? sum[t] * sign + entry : sum[t] * sign;
      }
    });
  });
}

// Transposes a square matrix where it lies.
template <typename E>
BATCHED_INLINE void transpose(Matrix<E> A) {
  for (int64_t j = 1; j < A.cols; ++j) {
    for (int64_t i = 0; i < j; ++i) {
      const E upper = A(i, j);
      A(i, j) = A(j, i);
      A(j, i) = upper;
    }
  }
}

} // namespace at::native::batched
