#pragma once

#include <ATen/native/linalg_batched/algorithms/Ldl.h>

// Solves with the factors of Note [Bunch-Kaufman in lanes].

namespace at::native::batched {

// Sets the pivot in the second row of each pair to 0, so that a negative pivot
// marks the start of a pair. Returns the lanes whose pivots no factorization
// could have made.
template <typename V>
BATCHED_INLINE mask_t<V> mark_pairs(V* pivots, Index n) {
  const V zero(0);
  mask_t<V> invalid = zero > zero, continues = invalid;
  V previous = zero, place(1);
  for (Index k = 0; k < n; ++k, place = place + V(1)) {
    const V pivot = pivots[k], row = abs1(pivot);
    const auto pair = (!continues) & (zero > pivot);
    const auto out_of_range =
        (select(pair, place + V(1), place) > row) | (row > V(n));
    invalid = invalid | (continues & !(pivot == previous)) |
        ((!continues) & out_of_range);
    pivots[k] = select(continues, zero, pivot);
    previous = pivot;
    continues = pair;
  }
  return invalid;
}

// Makes the exchange of step k in x, which has rows after k.
template <typename E>
BATCHED_INLINE void exchange_for_step(E* x, Index n, Index k, real_t<E> pivot) {
  using V = real_t<E>;
  const auto pair = V(0) > pivot;
  const V target = abs1(pivot);
  const E down = select(pair, x[k + 1], x[k]);
  E up = down;
  V row(k + 2);
  for (Index i = k + 1; i < n; ++i, row = row + V(1)) {
    swap_where(target == row, down, up, x[i]);
  }
  x[k] = select(pair, x[k], up);
  x[k + 1] = select(pair, up, x[k + 1]);
}

// sytrs and hetrs: B := inv(A) B, with pivots that have been through
// mark_pairs.
template <bool Hermitian, typename E>
C10_HOST_DEVICE void
ldl_solve(Matrix<E> LD, const real_t<E>* pivots, Matrix<E> B) {
  using V = real_t<E>;
  const Index n = LD.rows;
  // In a pair, the entry below the diagonal belongs to D and not to L. So the
  // first row of each column of L is handled apart from the others.
  for (Index k = 0; k + 1 < n; ++k) {
    const auto pair = V(0) > pivots[k];
    const E* const l = LD.column(k);
    for (Index j = 0; j < B.cols; ++j) {
      E* const x = B.column(j);
      exchange_for_step(x, n, k, pivots[k]);
      const E top = x[k];
      x[k + 1] = select(pair, x[k + 1], fnmadd(l[k + 1], top, x[k + 1]));
      for (Index i = k + 2; i < n; ++i) {
        x[i] = fnmadd(l[i], top, x[i]);
      }
    }
  }

  for (Index k = 0; k < n; ++k) {
    const auto pair = V(0) > pivots[k], done = pivots[k] == V(0);
    // No pair starts in the last row, so the entries read there are not used.
    const Index next = k + 1 < n ? k + 1 : k;
    const DiagonalBlock<Hermitian, E> block(
        pair, LD(k, k), LD(next, k), LD(next, next));
    for (Index j = 0; j < B.cols; ++j) {
      const E x = B(k, j), y = B(next, j);
      B(next, j) = select(pair, block.second(x, y), y);
      B(k, j) = select(done, x, block.first(x, y));
    }
  }

  for (Index k = n - 2; k >= 0; --k) {
    const auto pair = V(0) > pivots[k];
    const E* const l = LD.column(k);
    for (Index j = 0; j < B.cols; ++j) {
      E* const x = B.column(j);
      E sum = select(
          pair, x[k], fnmadd(mirror<Hermitian>(l[k + 1]), x[k + 1], x[k]));
      for (Index i = k + 2; i < n; ++i) {
        sum = fnmadd(mirror<Hermitian>(l[i]), x[i], sum);
      }
      x[k] = sum;
      exchange_for_step(x, n, k, pivots[k]);
    }
  }
}

} // namespace at::native::batched
