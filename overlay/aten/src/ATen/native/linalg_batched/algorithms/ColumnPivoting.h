#pragma once

#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>

namespace at::native::batched {
namespace detail {

// Finds the column from k on that has the largest length(j).
template <typename V, typename Length>
BATCHED_INLINE PivotSearch<V>
longest_column(Index k, Index cols, const Length& length) {
  PivotSearch<V> search(length(k), V(k + 1));
  for (Index j = k + 1; j < cols; ++j) {
    search.consider(length(j), V(j + 1));
  }
  return search;
}

// Exchanges column k with the longest of the remaining columns, and returns the
// number of that column, counted from 1.
template <typename E>
BATCHED_INLINE real_t<E> bring_longest_column(Matrix<E> A, Index k) {
  using V = real_t<E>;
  using P = Precision<E>;
  const Index height = A.rows - k;
  const auto plain = longest_column<V>(
      k, A.cols, [&](Index j) { return sum_of_squares(&A(k, j), height); });
  V longest = plain.row;
  const auto in_range = (plain.largest > V(P::kSmallSquare)) &
      (V(P::kLargeSquare) > plain.largest);
  if (C10_UNLIKELY(any(!in_range))) {
    V largest(0);
    for (Index j = k; j < A.cols; ++j) {
      largest = largest_binade(&A(k, j), height, largest);
    }
    const V factor = V(1) / scale_for(largest);
    const auto scaled = longest_column<V>(k, A.cols, [&](Index j) {
      V sum(0);
      for (Index i = k; i < A.rows; ++i) {
        sum = add_square(A(i, j) * factor, sum);
      }
      return sum;
    });
    longest = select(in_range, longest, scaled.row);
  }
  for (Index j = k + 1; j < A.cols; ++j) {
    if (const auto here = longest == V(j + 1); any(here)) {
      swap_columns(here, A, k, j);
    }
  }
  return longest;
}

} // namespace detail

// geqp3: factors A P = Q R, and leaves Q and R as qr_factor does. Step k has
// exchanged column k with the column numbered pivots[k], counting from 1. The
// lengths are computed afresh at each step, so none is lost to cancellation.
template <typename E>
C10_HOST_DEVICE void
qr_factor_with_pivoting(Matrix<E> A, E* tau, real_t<E>* pivots) {
  for (Index k = 0; k < A.rows && k < A.cols; ++k) {
    pivots[k] = detail::bring_longest_column(A, k);
    tau[k] = reduce_column(A, k);
  }
}

} // namespace at::native::batched
