#pragma once

#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// Balancing is a similarity by a permutation and by powers of two. It rounds
// nothing. It lays bare the eigenvalues that zeros determine, and brings the
// norms of each row and its column together.

namespace at::native::batched {
namespace detail {

// Moves to the end each row that is zero within the block, but for its diagonal
// entry, and takes it out of the block. With `columns` set, it moves such
// columns to the start. `inside` is 1 for the indices of the block, and 0 for
// the others.
template <typename E>
BATCHED_INLINE void
isolate(Matrix<E> A, bool columns, real_t<E>* inside, real_t<E>* origin) {
  using V = real_t<E>;
  const Index n = A.rows;
  // The block's first index, or its last.
  V edge(columns ? 0 : n - 1);
  for (bool moved = true; moved;) {
    moved = false;
    for (Index step = 0; step < n; ++step) {
      const Index i = columns ? step : n - 1 - step;
      V others(0);
      for (Index j = 0; j < n; ++j) {
        if (j != i) {
          others = fmadd(abs1(columns ? A(j, i) : A(i, j)), inside[j], others);
        }
      }
      const auto alone = (others == V(0)) & (inside[i] > V(0));
      if (C10_LIKELY(!any(alone))) {
        continue;
      }
      moved = true;
      for (Index p = 0; p < n; ++p) {
        const auto here = alone & (edge == V(p));
        if (any(here)) {
          swap_columns(here, A, i, p);
          for (Index j = 0; j < n; ++j) {
            swap_entries(here, A(i, j), A(p, j));
          }
          swap_entries(here, origin[i], origin[p]);
          inside[p] = select(here, V(0), inside[p]);
        }
      }
      edge = select(alone, edge + V(columns ? 1 : -1), edge);
    }
  }
}

// The 2-norm of those of n entries that are inside the block.
template <typename E>
BATCHED_INLINE real_t<E>
norm_inside(const E* x, Index step, const real_t<E>* inside, Index n) {
  using V = real_t<E>;
  V largest(0), sum(0);
  for (Index k = 0; k < n; ++k) {
    largest = larger(abs1(x[k * step]) * inside[k], largest);
  }
  const V scale = scale_for(binade(largest)), factor = V(1) / scale;
  for (Index k = 0; k < n; ++k) {
    sum = add_square(x[k * step] * (factor * inside[k]), sum);
  }
  return sqrt(sum) * scale;
}

} // namespace detail

// A := inv(D) A D for the block that is `inside`, in at most so many sweeps.
// Multiplies `scales` by D, and keeps them between `limit` and its reciprocal.
// The norm of a row or column counts as at least `least`.
template <typename E>
C10_HOST_DEVICE void balance_norms(
    Matrix<E> A,
    const real_t<E>* inside,
    real_t<E>* scales,
    real_t<E> limit,
    real_t<E> least,
    Index sweeps) {
  using V = real_t<E>;
  const Index n = A.rows;
  for (bool changed = true; changed && sweeps > 0; --sweeps) {
    changed = false;
    for (Index i = 0; i < n; ++i) {
      V column = larger(detail::norm_inside(A.column(i), 1, inside, n), least),
        row = larger(detail::norm_inside(&A(i, 0), A.ld, inside, n), least),
        factor(1);
      const V before = column + row;
      const auto may = (inside[i] > V(0)) & (column > V(0)) & (row > V(0));
      while (true) {
        const V scale = factor * scales[i];
        const auto up = may & (row > column * V(2)) & (limit > scale),
                   down = may & (column > row * V(2)) & (scale * limit > V(1));
        if (!any(up | down)) {
          break;
        }
        const V step = select(up, V(2), select(down, V(0.5), V(1)));
        factor = factor * step;
        column = column * step;
        row = row / step;
      }
      const auto gains = V(0.95) * before > column + row;
      if (any(gains)) {
        changed = true;
        factor = select(gains, factor, V(1));
        scales[i] = scales[i] * factor;
        const V inverse = V(1) / factor;
        for (Index k = 0; k < n; ++k) {
          if (k != i) {
            A(i, k) = A(i, k) * inverse;
            A(k, i) = A(k, i) * factor;
          }
        }
      }
    }
  }
}

// A := P^T A P. Row i then came from row origin[i]. `inside` becomes 0 for the
// rows whose eigenvalues lie bare on the diagonal, and 1 for the others.
template <typename E>
C10_HOST_DEVICE void
isolate_values(Matrix<E> A, real_t<E>* origin, real_t<E>* inside) {
  using V = real_t<E>;
  for (Index i = 0; i < A.rows; ++i) {
    origin[i] = V(i);
    inside[i] = V(1);
  }
  detail::isolate(A, /*columns=*/false, inside, origin);
  detail::isolate(A, /*columns=*/true, inside, origin);
}

// gebal: A := inv(D) P^T A P D, where P is that of isolate_values and D holds
// `scales`. No entry of A may exceed kLarge.
template <typename E>
C10_HOST_DEVICE void
balance(Matrix<E> A, real_t<E>* origin, real_t<E>* scales, real_t<E>* inside) {
  using V = real_t<E>;
  isolate_values(A, origin, inside);
  for (Index i = 0; i < A.rows; ++i) {
    scales[i] = V(1);
  }
  // With scales up to this, the entries beside the block stay finite.
  const V limit(Precision<E>::kLarge * Precision<E>::kLarge);
  balance_norms(A, inside, scales, limit, /*least=*/V(0), /*sweeps=*/INT32_MAX);
}

} // namespace at::native::batched
