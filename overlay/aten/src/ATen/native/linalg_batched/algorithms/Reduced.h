#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>

// Note [Reduced matrices]
// A diagonal matrix needs no sweep, and neither does one whose diagonal blocks
// have at most two rows. Rounding then decides nothing, so every LAPACK returns
// the same vectors, even for a repeated value, and programs rely on them. Such
// a matrix gets LAPACK's signs and LAPACK's order of ties on every route. For
// the SVD, the same holds for a diagonal matrix with its rows in any order.

namespace at::native::batched {

// LAPACK solves up to this many rows by sweeps, and more by dividing them.
constexpr Index kMostUndivided = 25;

template <typename E>
BATCHED_INLINE mask_t<E> is_nonzero(E x) {
  return !(abs1(x) == real_t<E>(0));
}

// Whether A, which is not wide, is zero outside diagonal blocks of one or two
// rows. Of a Hermitian matrix, only the lower triangle is read.
template <typename E>
BATCHED_INLINE mask_t<E> has_small_blocks(Vectors<E> A, bool hermitian) {
  using V = real_t<E>;
  mask_t<E> holds = V(1) > V(0), before = !holds;
  for (Index j = 0; j < A.count; ++j) {
    const bool has_next = j + 1 < A.count;
    for (Index i = j + 1 + has_next; i < A.size; ++i) {
      holds = holds & !is_nonzero(A(i, j));
      if (!any(holds)) {
        return holds;
      }
    }
    for (Index i = 0; !hermitian && i + 1 < j; ++i) {
      holds = holds & !is_nonzero(A(i, j));
    }
    if (has_next) {
      const mask_t<E> below = is_nonzero(A(j + 1, j));
      const mask_t<E> coupled =
          hermitian ? below : mask_t<E>(below | is_nonzero(A(j, j + 1)));
      holds = holds & !(coupled & before);
      before = coupled;
    }
  }
  return holds;
}

// Clears the mask in the lanes where a vector has more than one nonzero entry.
template <typename E>
BATCHED_INLINE mask_t<E> has_lone_entries(Vectors<E> A, mask_t<E> holds) {
  using V = real_t<E>;
  for (Index k = 0; k < A.count && any(holds); ++k) {
    mask_t<E> seen = V(0) > V(0);
    for (Index i = 0; i < A.size && any(holds); ++i) {
      const mask_t<E> here = is_nonzero(A(i, k));
      holds = holds & !(seen & here);
      seen = seen | here;
    }
  }
  return holds;
}

// Whether each row and each column has at most one nonzero entry.
template <typename E>
BATCHED_INLINE mask_t<E> is_permuted_diagonal(Vectors<E> A) {
  using V = real_t<E>;
  return has_lone_entries(
      Vectors<E>{A.data, A.count, A.size, A.apart, A.step},
      has_lone_entries(A, V(1) > V(0)));
}

// Whether A has a column of zeros, and also an entry off its diagonal.
template <typename E>
BATCHED_INLINE mask_t<E> is_deficient_and_permuted(Vectors<E> A) {
  using V = real_t<E>;
  mask_t<E> deficient = V(0) > V(0), permuted = deficient;
  for (Index j = 0; j < A.count; ++j) {
    V beside(0);
    for (Index i = 0; i < A.size; ++i) {
      beside = i == j ? beside : larger(abs1(A(i, j)), beside);
    }
    permuted = permuted | (beside > V(0));
    deficient = deficient | (beside + abs1(A(j, j)) == V(0));
  }
  return deficient & permuted;
}

// LAPACK makes a complex block real by the phase 1 - tau of its second row if
// it reads the lower triangle, and by a phase of its first row if it reads the
// upper. This turns the first kind of eigenvectors into the second, for the
// block of the rows k and k + 1.
template <typename E>
BATCHED_INLINE void
move_phase_to_first_row(mask_t<E> mask, E tau, Matrix<E> Q, Index k) {
  const E phase = conj(E(real_t<E>(1)) - tau);
  const Matrix<E> rows = Q.from(k, 0).top_left(2, Q.cols);
  assign(rows, [&](Index i, Index j) {
    return select(mask, rows(i, j) * phase, rows(i, j));
  });
}

} // namespace at::native::batched
