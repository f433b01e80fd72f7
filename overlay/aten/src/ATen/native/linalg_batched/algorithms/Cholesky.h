#pragma once

#include <ATen/native/linalg_batched/algorithms/Triangular.h>

// Beyond Note [Lane types], cholesky needs sqrt(x) and & on masks.

namespace at::native::batched {

// potrf: overwrites the lower triangle of A with L, and returns info. A matrix
// that fails keeps the pivot that was not positive, and the columns after that
// pivot keep their input.
template <typename E>
BATCHED_INLINE real_t<E> cholesky(Matrix<E> A) {
  using V = real_t<E>;
  V info(0), place(1);
  for (Index j = 0; j < A.cols; ++j, place = place + V(1)) {
    V squares(0);
    for (Index k = 0; k < j; ++k) {
      squares = add_square(A(j, k), squares);
    }
    const V pivot = real_part(A(j, j)) - squares;
    const auto alive = info == V(0);
    const auto positive = alive & (pivot > V(0));
    info = select(positive, info, select(alive, place, info));
    const V root = sqrt(select(positive, pivot, V(1)));
    A(j, j) = select(alive, E(select(positive, root, pivot)), A(j, j));

    const V reciprocal = V(1) / root;
    for_each_tile<kTile<E>>(j + 1, A.rows, [&](Index i, auto height) {
      constexpr int Height = decltype(height)::value;
      E sum[Height];
      BATCHED_UNROLL
      for (int t = 0; t < Height; ++t) {
        sum[t] = A(i + t, j);
      }
      for (Index k = 0; k < j; ++k) {
        const E l = conj(A(j, k));
        BATCHED_UNROLL
        for (int t = 0; t < Height; ++t) {
          sum[t] = fnmadd(A(i + t, k), l, sum[t]);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Height; ++t) {
        A(i + t, j) = select(positive, sum[t] * reciprocal, A(i + t, j));
      }
    });
  }
  return info;
}

// potrs: B := inv(L L^H) B, or inv(U^H U) B, for that triangle of A.
template <typename E>
C10_HOST_DEVICE void
cholesky_solve(Matrix<E> A, Triangle triangle, Matrix<E> B) {
  for (int step = 0; step < 2; ++step) {
    const bool adjoint = (step == 0) == (triangle == Triangle::Upper);
    solve_triangular(
        A, triangle, Diagonal::Stored, adjoint, /*conjugated=*/adjoint, B);
  }
}

// Fills row i of A = W^H W up to the diagonal, and mirrors it into column i.
// Only the lower triangle of W is read.
template <typename E>
BATCHED_INLINE void fill_gram_row(Matrix<E> W, Index i, Matrix<E> A) {
  using V = real_t<E>;
  A(i, i) = E(sum_of_squares(&W(i, i), A.rows - i));
  for_each_tile<kTile<E>>(0, i, [&](Index j, auto width) {
    constexpr int Width = decltype(width)::value;
    E sum[Width];
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      sum[t] = E(V(0));
    }
    for (Index k = i; k < A.rows; ++k) {
      const E w = conj(W(k, i));
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        sum[t] = fmadd(w, W(k, j + t), sum[t]);
      }
    }
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      A(i, j + t) = sum[t];
      A(j + t, i) = conj(sum[t]);
    }
  });
}

} // namespace at::native::batched
