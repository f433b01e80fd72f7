#pragma once

#include <ATen/native/linalg_batched/algorithms/Cancellation.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

namespace at::native::batched {

enum class Triangle { Lower, Upper };
enum class Diagonal { Unit, Stored };

// LAPACK's info for a triangular factor: the place of the first zero on the
// diagonal, from 1, or 0.
template <typename E>
BATCHED_INLINE real_t<E> first_zero_on_diagonal(Matrix<E> A) {
  using V = real_t<E>;
  const Index steps = A.rows < A.cols ? A.rows : A.cols;
  V info(0), place(steps);
  for (Index k = steps - 1; k >= 0; --k, place = place - V(1)) {
    info = select(abs1(A(k, k)) == V(0), place, info);
  }
  return info;
}

namespace detail {

// Divides the sums of one row by its diagonal entry, and stores them.
template <typename S, typename E, int Width>
BATCHED_INLINE void finish_row(
    E (&sum)[Width],
    Diagonal diagonal,
    const S* entry,
    E* row,
    Index ld) {
  if (diagonal == Diagonal::Stored) {
    const Divisor<E> divisor(in_every_lane<E>(*entry));
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      sum[t] = divisor.divide(sum[t]);
    }
  }
  BATCHED_UNROLL
  for (int t = 0; t < Width; ++t) {
    row[t * ld] = sum[t];
  }
}

} // namespace detail

// B := inv(T) B, or inv(T^T) B, where T is one triangle of the square matrix A.
// Nothing outside T is read. A may hold plain numbers, which then serve every
// lane of B.
template <typename S, typename E>
C10_HOST_DEVICE void solve_triangular(
    Matrix<S> A,
    Triangle triangle,
    Diagonal diagonal,
    bool transpose,
    Matrix<E> B) {
  // Back substitution is forward substitution from the opposite corner.
  const Index n = A.rows;
  const bool forward = (triangle == Triangle::Lower) != transpose;
  const Index corner = forward ? 0 : n - 1;
  const Index step = forward ? 1 : -1;
  const Index down = step * (transpose ? A.ld : 1);
  const Index right = step * (transpose ? 1 : A.ld);

  for_each_tile<kTile<E>>(0, B.cols, [&](Index j, auto width) {
    for_each_tile<2>(0, n, [&](Index i, auto height) {
      constexpr int Width = decltype(width)::value;
      constexpr int Height = decltype(height)::value;
      const S* a = &A(corner, corner) + i * down;
      E* x = &B(corner, j);
      // Each row has an array of its own, or GCC keeps the sums in memory. If
      // there is only one row, the second array is never stored.
      E first[Width], second[Width];
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        first[t] = x[i * step + t * B.ld];
        second[t] = x[(i + Height - 1) * step + t * B.ld];
      }
      for (Index k = 0; k < i; ++k, x += step, a += right) {
        const E above = in_every_lane<E>(a[0]),
                below = in_every_lane<E>(a[(Height - 1) * down]);
        BATCHED_UNROLL
        for (int t = 0; t < Width; ++t) {
          const E solved = x[t * B.ld];
          first[t] = fnmadd(above, solved, first[t]);
          second[t] = fnmadd(below, solved, second[t]);
        }
      }
      detail::finish_row(first, diagonal, a, x, B.ld);
      if constexpr (Height == 2) {
        const E below = in_every_lane<E>(a[down]);
        BATCHED_UNROLL
        for (int t = 0; t < Width; ++t) {
          second[t] = fnmadd(below, first[t], second[t]);
        }
        detail::finish_row(second, diagonal, a + down + right, x + step, B.ld);
      }
    });
  });
}

// As above, but with the conjugate of T if `conjugated` is set.
template <typename S, typename E>
BATCHED_INLINE void solve_triangular(
    Matrix<S> A,
    Triangle triangle,
    Diagonal diagonal,
    bool transpose,
    bool conjugated,
    Matrix<E> B) {
  if (conjugated) {
    conjugate(B);
  }
  solve_triangular(A, triangle, diagonal, transpose, B);
  if (conjugated) {
    conjugate(B);
  }
}

// W := inv(T) for the lower triangle T of A, or inv(T^T) for the upper one. W
// is lower triangular, and the entries above its diagonal are left undefined.
// If W has fewer columns than A, it gets the first columns of the inverse.
template <typename E>
C10_HOST_DEVICE void
invert_triangular(Matrix<E> A, Triangle triangle, Matrix<E> W) {
  for (Index j = 0; j < W.cols; j += kTile<E>) {
    const Index rest = W.cols - j;
    const Matrix<E> tile =
        W.from(j, j).top_left(W.rows - j, rest < kTile<E> ? rest : kTile<E>);
    set_identity(tile);
    solve_triangular(
        A.from(j, j),
        triangle,
        Diagonal::Stored,
        triangle == Triangle::Upper,
        tile);
  }
}

} // namespace at::native::batched
