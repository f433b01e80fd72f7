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

// A matrix, or its adjoint, as a factor of a product.
template <typename E>
struct Factor {
  const E* data;
  Index rows, cols, down, right;
  bool conjugated;

  BATCHED_INLINE Factor(Matrix<E> A, bool adjoint = false)
      : data(A.data),
        rows(adjoint ? A.cols : A.rows),
        cols(adjoint ? A.rows : A.cols),
        down(adjoint ? A.ld : 1),
        right(adjoint ? 1 : A.ld),
        conjugated(adjoint) {}
};

template <typename E>
BATCHED_INLINE Factor<E> adjoint(Matrix<E> A) {
  return {A, /*adjoint=*/true};
}

namespace detail {

// Calls put(i, j, x) for the entries of A B within `rows` and `cols`. Each is
// built up by sum = step(a, b, sum), in tiles of up to MostWidth columns.
template <int MostWidth, typename E, typename Step, typename Put>
BATCHED_INLINE void multiply_in_tiles(
    Index rows,
    Index cols,
    Factor<E> A,
    Factor<E> B,
    const Step& step,
    const Put& put) {
  using V = real_t<E>;
  const V of_A(A.conjugated ? -1 : 1), of_B(B.conjugated ? -1 : 1);
  const auto read = [](E x, [[maybe_unused]] V imaginary_sign) {
    if constexpr (is_complex_v<E>) {
      x.im = x.im * imaginary_sign;
    }
    return x;
  };
  for_each_tile<MostWidth>(0, cols, [&](Index j, auto width) {
    for_each_tile<kTile<E>>(0, rows, [&](Index i, auto height) {
      constexpr int Width = decltype(width)::value;
      constexpr int Height = decltype(height)::value;
      E sum[Width * Height];
      BATCHED_UNROLL
      for (E& x : sum) {
        x = E(V(0));
      }
      const E *a = A.data + i * A.down, *b = B.data + j * B.right;
      for (Index k = 0; k < A.cols; ++k, a += A.right, b += B.down) {
        BATCHED_UNROLL
        for (int t = 0; t < Width * Height; ++t) {
          sum[t] = step(
              read(a[t / Width * A.down], of_A),
              read(b[t % Width * B.right], of_B),
              sum[t]);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Width * Height; ++t) {
        put(i + t / Width, j + t % Width, sum[t]);
      }
    });
  });
}

} // namespace detail

// Calls put(i, j, x) with each entry of A B.
template <typename E, typename Put>
BATCHED_INLINE void
multiply(Factor<std::common_type_t<E>> A, Matrix<E> B, const Put& put) {
  detail::multiply_in_tiles<2, E>(
      A.rows,
      B.cols,
      A,
      B,
      [](E a, E b, E sum) { return add_product(a, b, sum); },
      put);
}

// What C becomes: A B, -A B, C + A B or C - A B.
enum class Update { Product, Negative, Add, Subtract };

// The product for algorithms that are chains of products. C has to lie apart
// from A and B.
template <typename E>
BATCHED_SUBROUTINE void update(
    const Matrix<E>& result,
    Update how,
    const Factor<std::common_type_t<E>>& A,
    const Factor<std::common_type_t<E>>& B) {
  const Matrix<E> C = result;
  const bool adds = how == Update::Add || how == Update::Subtract;
  const real_t<E> sign(how == Update::Product || how == Update::Add ? 1 : -1);
  detail::multiply_in_tiles<is_complex_v<E> ? 2 : 3, E>(
      C.rows,
      C.cols,
      A,
      B,
      [](E a, E b, E sum) { return fmadd(a, b, sum); },
      [&](Index i, Index j, E x) {
        C(i, j) = adds ? x * sign + C(i, j) : x * sign;
      });
}

// The same by a team, whose members share out the columns and then wait.
template <typename Team, typename E>
BATCHED_INLINE void update(
    const Team& team,
    Matrix<E> C,
    Update how,
    const Factor<std::common_type_t<E>>& A,
    const Factor<std::common_type_t<E>>& B) {
  team.columns(C, [&](Index first, Matrix<E> some) {
    Factor<E> part = B;
    part.data += first * B.right;
    update(some, how, A, part);
  });
  team.sync();
}

// Transposes a square matrix where it lies.
template <typename E>
BATCHED_INLINE void transpose(Matrix<E> A) {
  for (Index j = 1; j < A.cols; ++j) {
    for (Index i = 0; i < j; ++i) {
      const E upper = A(i, j);
      A(i, j) = A(j, i);
      A(j, i) = upper;
    }
  }
}

} // namespace at::native::batched
