#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>
#include <ATen/native/linalg_batched/algorithms/Triangular.h>

// Note [Pivoting in lanes]
// Every lane has a pivot row of its own, so a swap visits all candidate rows
// and selects by the mask `pivot == row`. That costs more than the arithmetic,
// so the factorization folds the swaps into the update's pass over a column.
// Pivots are LAPACK's: step k swapped row k with the row numbered pivots[k],
// counting from 1.

namespace at::native::batched {

// Finds the first of the largest entries, as LAPACK does.
template <typename E>
struct PivotSearch {
  using V = real_t<E>;
  E best;
  V row, largest;

  BATCHED_INLINE PivotSearch(E top, V top_row)
      : best(top), row(top_row), largest(abs1(top)) {}

  BATCHED_INLINE void consider(E x, V its_row) {
    const V size = abs1(x);
    const auto better = size > largest;
    best = select(better, x, best);
    row = select(better, its_row, row);
    largest = larger(size, largest);
  }

  // A zero column stays zero.
  BATCHED_INLINE Divisor<E> divisor() const {
    return Divisor<E>(select(largest == V(0), E(V(1)), best));
  }
};

namespace detail {

// Swaps row k of `Width` columns with the pivot row, which is not above
// `first`.
template <int Width, typename E>
BATCHED_INLINE void
swap_row(E* a, Index ld, Index m, Index k, Index first, real_t<E> pivot) {
  using V = real_t<E>;
  E down[Width], up[Width];
  BATCHED_UNROLL
  for (int t = 0; t < Width; ++t) {
    down[t] = up[t] = a[k + t * ld];
  }
  V row(first + 1);
  for (Index i = first; i < m; ++i, row = row + V(1)) {
    const auto here = pivot == row;
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      E x = a[i + t * ld];
      swap_where(here, down[t], up[t], x);
      a[i + t * ld] = x;
    }
  }
  BATCHED_UNROLL
  for (int t = 0; t < Width; ++t) {
    a[k + t * ld] = up[t];
  }
}

// Applies the steps [begin, end), swap and update, to the columns from j. Each
// pass also picks out the pivot row of the next step.
template <int Width, typename E, typename Tick>
BATCHED_INLINE void eliminate(
    Matrix<E> A,
    const real_t<E>* pivots,
    Index begin,
    Index end,
    Index j,
    Tick& tick) {
  using V = real_t<E>;
  E* const a = A.column(j);
  E next[Width];
  BATCHED_UNROLL
  for (int t = 0; t < Width; ++t) {
    next[t] = a[begin + t * A.ld];
  }
  V next_pivot = pivots[begin];
  V first_row(begin + 2);
  V row = first_row;
  for (Index i = begin + 1; i < A.rows; ++i, row = row + V(1)) {
    const auto here = next_pivot == row;
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      next[t] = select(here, a[i + t * A.ld], next[t]);
    }
  }

  for (Index k = begin; k < end; ++k, first_row = first_row + V(1)) {
    const V pivot = next_pivot;
    next_pivot = pivots[k + 1 < end ? k + 1 : k]; // unused after the last step
    E u[Width], down[Width];
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      u[t] = next[t];
      down[t] = a[k + t * A.ld];
      a[k + t * A.ld] = u[t];
      tick();
    }
    const E* const l = A.column(k);
    row = first_row;
    for (Index i = k + 1; i < A.rows; ++i, row = row + V(1)) {
      const auto here = pivot == row;
      const auto next_here = next_pivot == row;
      const E multiplier = l[i];
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        E& x = a[i + t * A.ld];
        // See Note [Exact cancellation].
        const E updated =
            select(here, down[t], x) - rounded_product(multiplier, u[t]);
        next[t] = select(next_here, updated, next[t]);
        x = updated;
      }
    }
  }
}

// Chooses the pivot of column k, swaps it up and divides by it. Returns its
// row.
template <typename E>
BATCHED_INLINE real_t<E> factor_column(E* a, Index m, Index k, bool pivot) {
  using V = real_t<E>;
  const E top = a[k];
  const V top_row(k + 1);
  PivotSearch<E> search(top, top_row);
  V row = top_row;
  for (Index i = k + 1; i < m; ++i) {
    row = row + V(1);
    search.consider(a[i], row);
  }
  if (!pivot) {
    // A zero above other numbers now means that there is no factorization.
    // Dividing by it makes that show.
    search.best = top;
    search.row = top_row;
  }

  const Divisor<E> divisor = search.divisor();
  a[k] = search.best;
  row = top_row;
  for (Index i = k + 1; i < m; ++i) {
    row = row + V(1);
    a[i] = divisor.divide(select(search.row == row, top, a[i]));
  }
  return search.row;
}

} // namespace detail

// ForU leaves each column of L in the row order of its own step, which saves a
// third of the swaps for a caller that reads only U and the pivots.
enum class Pivoting { None, ForU, ForLU };

// getrf: overwrites A with L and U, and fills min(rows, cols) pivots. It works
// left-looking, so that the tile in hand stays in the nearest cache. tick()
// lets the caller prefetch during the arithmetic. It is called about once for
// every two entries of a square A.
template <typename E, typename Tick>
C10_HOST_DEVICE void
lu_factor(Matrix<E> A, real_t<E>* pivots, Pivoting pivoting, Tick tick) {
  const Index steps = A.rows < A.cols ? A.rows : A.cols;
  const auto eliminate = [&](Index begin, Index end, Index j0, Index j1) {
    for_each_tile<kTile<E>>(j0, j1, [&](Index j, auto width) {
      detail::eliminate<decltype(width)::value>(A, pivots, begin, end, j, tick);
    });
  };
  for (Index j0 = 0; j0 < A.cols; j0 += kTile<E>) {
    const Index j1 = j0 + kTile<E> < A.cols ? j0 + kTile<E> : A.cols;
    if (j0 > 0) {
      eliminate(0, j0 < steps ? j0 : steps, j0, j1);
    }
    for (Index k = j0; k < j1 && k < steps; ++k) {
      pivots[k] = detail::factor_column(
          A.column(k), A.rows, k, pivoting != Pivoting::None);
      eliminate(k, k + 1, k + 1, j1);
    }
  }

  // Each column of L still has the row order of its own step.
  for (Index j0 = 0; pivoting == Pivoting::ForLU && j0 < steps;
       j0 += kTile<E>) {
    for (Index k = j0 + 1; k < steps && k + 1 < A.rows; ++k) {
      const Index j1 = j0 + kTile<E> < k ? j0 + kTile<E> : k;
      for_each_tile<kTile<E>>(j0, j1, [&](Index j, auto width) {
        detail::swap_row<decltype(width)::value>(
            A.column(j), A.ld, A.rows, k, k + 1, pivots[k]);
      });
    }
  }
}

template <typename V>
struct RowSwaps {
  const V* pivots = nullptr;
  Index count = 0;
  // Whether a pivot may name an earlier row. getrf never makes such pivots, but
  // getrs takes them.
  bool upwards = false;
};

// laswp: applies the swaps to the rows of B, or undoes them.
template <typename E>
C10_HOST_DEVICE void
swap_rows(RowSwaps<real_t<E>> swaps, bool undo, Matrix<E> B) {
  for_each_tile<kTile<E>>(0, B.cols, [&](Index j, auto width) {
    constexpr int Width = decltype(width)::value;
    for (Index s = 0; s < swaps.count; ++s) {
      const Index k = undo ? swaps.count - 1 - s : s;
      if constexpr (kHasOneLane<real_t<E>>) {
        const int row = static_cast<int>(swaps.pivots[k]) - 1;
        for (int t = 0; t < Width; ++t) {
          swap_entries(mask_t<E>{true}, B(k, j + t), B(row, j + t));
        }
      } else {
        detail::swap_row<Width>(
            B.column(j),
            B.ld,
            B.rows,
            k,
            swaps.upwards ? 0 : k + 1,
            swaps.pivots[k]);
      }
    }
  });
}

// getrs: B := inv(A) B, or inv(A^T) B.
template <typename E>
C10_HOST_DEVICE void
lu_solve(Matrix<E> LU, RowSwaps<real_t<E>> swaps, bool transpose, Matrix<E> B) {
  if (transpose) {
    solve_triangular(LU, Triangle::Upper, Diagonal::Stored, true, B);
    solve_triangular(LU, Triangle::Lower, Diagonal::Unit, true, B);
    swap_rows(swaps, /*undo=*/true, B);
  } else {
    swap_rows(swaps, /*undo=*/false, B);
    solve_triangular(LU, Triangle::Lower, Diagonal::Unit, false, B);
    solve_triangular(LU, Triangle::Upper, Diagonal::Stored, false, B);
  }
}

// Whether pivot j is so small beside the entries above it that it may be a
// rounded zero.
template <typename E>
BATCHED_INLINE mask_t<E> may_be_zero(Matrix<E> LU, Index j) {
  using V = real_t<E>;
  V above(0);
  for (Index i = 0; i < j; ++i) {
    above = larger(abs1(LU(i, j)), above);
  }
  return !(abs1(LU(j, j)) > V(64 * LU.rows * Precision<E>::kEps) * above);
}

template <typename E>
BATCHED_INLINE mask_t<E> may_be_singular(Matrix<E> LU) {
  auto doubtful = may_be_zero(LU, 0);
  for (Index j = 1; j < LU.cols; ++j) {
    doubtful = doubtful | may_be_zero(LU, j);
  }
  return doubtful;
}

// Takes in `opinion`, the info of the transpose's LU: see Note [A second
// opinion on singularity]. `info` is that of LU, and the new one is returned.
template <typename E, typename V>
BATCHED_INLINE V heed_the_transpose(
    Matrix<E> LU,
    mask_t<E> doubtful,
    V info,
    V opinion,
    bool for_inverse) {
  const auto singular = doubtful & (opinion > V(0));
  const auto missed = singular & (info == V(0));
  for (Index j = 0; j < LU.cols; ++j) {
    LU(j, j) = select(missed & may_be_zero(LU, j), E(V(0)), LU(j, j));
  }
  // solve returns the factors, so its info names their first zero. inv names
  // the zero that its own kernel finds, which is in the transpose.
  const V first_zero = first_zero_on_diagonal(LU);
  return for_inverse ? select(singular, opinion, first_zero) : first_zero;
}

// order[i] := the number, from 0, of the row that the swaps bring to row i.
template <typename V>
BATCHED_INLINE void swaps_as_order(RowSwaps<V> swaps, V* order, Index rows) {
  V row(0);
  for (Index i = 0; i < rows; ++i, row = row + V(1)) {
    order[i] = row;
  }
  swap_rows(swaps, /*undo=*/false, Matrix<V>{order, rows, 1, rows});
}

// Writes columns of the matrix that brings rows into this order, from its
// column `first` on. That matrix is P^T, where A = P L U.
template <typename E>
BATCHED_INLINE void
order_as_matrix(const real_t<E>* order, Index first, Matrix<E> Pt) {
  using V = real_t<E>;
  V column(first);
  for (Index j = 0; j < Pt.cols; ++j, column = column + V(1)) {
    for (Index i = 0; i < Pt.rows; ++i) {
      Pt(i, j) = E(select(order[i] == column, V(1), V(0)));
    }
  }
}

} // namespace at::native::batched
