#pragma once

#include <ATen/native/linalg_batched/algorithms/Sort.h>

// Note [Graded matrices]
// The rows of a covariance matrix differ in scale when its variables have
// different units. Reflectors keep its small eigenvalues only if they meet the
// large rows first. So on every route, a Hermitian matrix with such a diagonal
// is first permuted to make that diagonal fall in size.
//
// A batch that is too small for lanes is sorted too, and then has LAPACK's
// limits. With eigenvectors, those are 25 rows, and about four decades of scale
// in float32.

namespace at::native::batched {

// Whether the real entries diagonal(k) differ enough in size to be sorted. A
// diagonal with both signs has small entries by chance, so it counts as graded
// only when they are far smaller than the rest.
template <typename Diagonal>
BATCHED_INLINE auto is_graded(Index n, const Diagonal& diagonal) {
  using V = decltype(diagonal(0));
  V above(0), below(0), least = abs1(diagonal(0));
  for (Index k = 0; k < n; ++k) {
    const V x = diagonal(k);
    above = larger(x, above);
    below = larger(-x, below);
    least = select(least > abs1(x), abs1(x), least);
  }
  const V ratio = select((above > V(0)) & (below > V(0)), V(65536), V(64));
  return larger(above, below) > least * ratio;
}

// Exchanges the rows and the columns p < q of a Hermitian matrix, of which A
// holds the lower triangle, in the lanes of the mask.
template <typename E>
BATCHED_INLINE void
swap_symmetrically(mask_t<E> mask, Matrix<E> A, Index p, Index q) {
  for (Index j = 0; j < p; ++j) {
    swap_entries(mask, A(p, j), A(q, j));
  }
  swap_entries(mask, A(p, p), A(q, q));
  for (Index k = p + 1; k < q; ++k) {
    const E a = A(k, p), b = A(q, k);
    A(k, p) = select(mask, conj(b), a);
    A(q, k) = select(mask, conj(a), b);
  }
  A(q, p) = select(mask, conj(A(q, p)), A(q, p));
  swap_columns(mask, A.from(q + 1, 0), p, q);
}

// Sorts the diagonal in the lanes of the mask, and leaves in origin[k] the
// original number of row k. `sizes` is scratch memory for n values.
template <typename E, typename V>
C10_HOST_DEVICE void
sort_diagonal(mask_t<E> mask, Matrix<E> A, V* origin, V* sizes) {
  V place(0);
  for (Index k = 0; k < A.rows; ++k, place = place + V(1)) {
    origin[k] = place;
    sizes[k] = select(mask, abs1(real_part(A(k, k))), V(0));
  }
  sort(sizes, A.rows, /*descending=*/true, [&](auto m, Index p, Index q) {
    if (any(m)) {
      swap_symmetrically(m, A, p, q);
      swap_entries(m, origin[p], origin[q]);
    }
  });
}

// Takes the rows of the eigenvectors back to where sort_diagonal found them.
template <typename E, typename V>
C10_HOST_DEVICE void restore_rows(V* origin, Matrix<E> Q) {
  sort(origin, Q.rows, /*descending=*/false, [&](auto m, Index p, Index q) {
    for (Index j = 0; j < Q.cols && any(m); ++j) {
      swap_entries(m, Q(p, j), Q(q, j));
    }
  });
}

} // namespace at::native::batched
