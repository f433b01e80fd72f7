#pragma once

#include <ATen/native/linalg_batched/algorithms/Cancellation.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

// Note [Bunch-Kaufman in lanes]
// A = L D L^T, or L D L^H if `Hermitian` is set, where D has blocks of one or
// two rows. The factors and the pivots are those of LAPACK's sytrf and hetrf
// for the lower triangle. A block of one row at k has the pivot p, which was
// exchanged with k. Both rows of a larger block have -p, and p was exchanged
// with k + 1. Rows are numbered from 1.
//
// Lanes choose their blocks differently, but all have to take the same steps.
// So every step eliminates exactly one column. A block of two rows takes two
// steps: the first makes both of its columns of L, and each subtracts one of
// the block's two outer products.

namespace at::native::batched {

// The entry across the diagonal from x.
template <bool Hermitian, typename E>
BATCHED_INLINE E mirror(E x) {
  return Hermitian ? conj(x) : x;
}

// Solves with one block of D. That is [a mirror(b); b c] in the lanes of
// `pair`, and [a] in the others.
template <bool Hermitian, typename E>
class DiagonalBlock {
  using V = real_t<E>;

 public:
  BATCHED_INLINE DiagonalBlock(mask_t<E> pair, E a, E b, E c)
      : pair_(pair),
        // The pivoting makes |a c| less than |b b|. Once b is near 1, the
        // determinant can neither overflow nor underflow.
        factor_(V(1) / select(pair, scale_for(binade(abs1(b))), V(1))),
        a_(a * factor_),
        b_(b * factor_),
        c_(c * factor_),
        determinant_(
            select(pair, fnmadd(mirror<Hermitian>(b_), b_, a_ * c_), a)),
        divisor_(determinant_) {}

  // These two give the entries of the solution for the right-hand side [x; y].
  BATCHED_INLINE E first(E x, E y) const {
    return divide(select(pair_, fnmadd(mirror<Hermitian>(b_), y, c_ * x), x));
  }
  BATCHED_INLINE E second(E x, E y) const {
    return divide(fnmadd(b_, x, a_ * y));
  }

 private:
  BATCHED_INLINE E divide(E x) const {
    if constexpr (Hermitian) {
      return x / real_part(determinant_) * factor_;
    } else {
      return divisor_.divide(x) * factor_;
    }
  }

  mask_t<E> pair_;
  V factor_;
  E a_, b_, c_, determinant_;
  Divisor<E> divisor_;
};

// sytrf and hetrf. See Note [Bunch-Kaufman in lanes].
template <bool Hermitian, typename E>
class BunchKaufman {
  using V = real_t<E>;
  using Mask = mask_t<E>;

 public:
  static constexpr int kWorkColumns = 5;

  // Only the lower triangle of A is used. `work` has as many rows as A.
  BATCHED_INLINE BunchKaufman(Matrix<E> A, Matrix<E> work)
      : A_(A),
        n_(A.rows),
        incoming_(work.column(0)),
        outgoing_(work.column(1)),
        left_(work.column(2)),
        right_(work.column(3)),
        postponed_(work.column(4)) {}

  // Overwrites A with L and D, fills the pivots, and returns info.
  C10_HOST_DEVICE V factor(V* pivots) {
    for (Index i = 0; i < n_; ++i) {
      incoming_[i] = postponed_[i] = E(V(0));
      make_real(A_(i, i));
    }
    V info(0), pivot(0);
    Mask continues = V(0) > V(0);
    for (Index k = 0; k < n_; ++k) {
      const Step step = choose_step(k, continues);
      const V place(k + 1);
      info = select(step.stuck & (info == V(0)), place, info);
      pivot = select(
          continues,
          pivot,
          select(step.pair, -step.row, select(step.single, step.row, place)));
      pivots[k] = pivot;
      if (k + 1 < n_) {
        eliminate(k, step, continues);
      }
      continues = step.pair;
    }
    return info;
  }

 private:
  struct Step {
    // The column is zero or its diagonal is NaN, and it is left as it is.
    Mask stuck;
    // The lanes that bring `row` to k, and those that bring it to k + 1 and
    // begin a block of two rows. In all other lanes `row` is 0.
    Mask single, pair;
    V row;
    // The diagonal entry in that row.
    E corner;
  };

  static BATCHED_INLINE void make_real(E& diagonal) {
    if constexpr (Hermitian) {
      diagonal = E(real_part(diagonal));
    }
  }

  static BATCHED_INLINE Mask at_least(V a, V b) {
    return (a > b) | (a == b);
  }

  // `continues` holds the lanes that are in the second step of a block.
  BATCHED_INLINE Step choose_step(Index k, Mask continues) {
    // (1 + sqrt(17)) / 8 gives the least bound on the growth of the entries.
    const V alpha(0.640388203202207568727676232), zero(0);
    const V diagonal = abs1(A_(k, k));
    V column_max = zero, candidate = zero, row(k + 2);
    for (Index i = k + 1; i < n_; ++i, row = row + V(1)) {
      const V size = abs1(A_(i, k));
      candidate = select(size > column_max, row, candidate);
      column_max = larger(size, column_max);
    }
    const Mask none = zero > zero;
    const Mask stuck = (!continues) & !(diagonal + column_max > zero);
    const Mask doubtful = (!continues) & (alpha * column_max > diagonal);
    if (!any(doubtful)) {
      return {stuck, none, none, zero, E(zero)};
    }

    gather(k, candidate);
    V row_max = zero;
    E corner(zero);
    row = V(k + 1);
    for (Index i = k; i < n_; ++i, row = row + V(1)) {
      const Mask here = candidate == row;
      corner = select(here, incoming_[i], corner);
      row_max = larger(select(here, zero, abs1(incoming_[i])), row_max);
    }
    const Mask moves = doubtful &
        !at_least(diagonal, alpha * column_max * (column_max / row_max));
    const Mask alone = at_least(abs1(corner), alpha * row_max);
    return {
        stuck,
        moves & alone,
        moves & !alone,
        select(moves, candidate, zero),
        corner};
  }

  // Copies column p of the whole symmetric matrix, from row k down, to
  // incoming_. Above the diagonal, that column is stored as row p.
  BATCHED_INLINE void gather(Index k, V p) {
    V column(k + 1);
    for (Index j = k; j < n_; ++j, column = column + V(1)) {
      const E* const a = A_.column(j);
      const Mask is_column = p == column;
      E entry = select(is_column, a[j], incoming_[j]);
      V row = column;
      for (Index i = j + 1; i < n_; ++i) {
        row = row + V(1);
        incoming_[i] = select(is_column, a[i], incoming_[i]);
        entry = select(p == row, mirror<Hermitian>(a[i]), entry);
      }
      incoming_[j] = entry;
    }
  }

  // Begins the exchange of the step's row with k or with k + 1. It settles
  // column k. It leaves the new column k + 1 of a pair in incoming_, and in
  // outgoing_ what update() has to write to the step's row and column.
  BATCHED_INLINE void exchange(Index k, const Step& step) {
    E *const a = A_.column(k), *const next = A_.column(k + 1);
    const E old_diagonal = select(step.pair, next[k + 1], a[k]),
            below = a[k + 1];
    const E link = select(step.pair, incoming_[k + 1], incoming_[k]);
    V row(k + 2);
    for (Index i = k + 1; i < n_; ++i, row = row + V(1)) {
      const Mask here = step.row == row;
      outgoing_[i] =
          select(here, old_diagonal, select(step.pair, next[i], a[i]));
      incoming_[i] = select(here, link, incoming_[i]);
      a[i] = select(step.single, incoming_[i], select(here, below, a[i]));
    }
    a[k] = select(step.single, step.corner, a[k]);
    a[k + 1] = select(step.pair, mirror<Hermitian>(incoming_[k]), a[k + 1]);
  }

  BATCHED_INLINE void eliminate(Index k, const Step& step, Mask continues) {
    const bool exchanges = any(step.single | step.pair);
    if (exchanges) {
      exchange(k, step);
    }
    E *const a = A_.column(k), *const next = A_.column(k + 1);
    const E zero(V(0)), link = a[k + 1];
    const DiagonalBlock<Hermitian, E> block(step.pair, a[k], link, step.corner);
    for (Index i = k + 1; i < n_; ++i) {
      const E x = mirror<Hermitian>(a[i]);
      const E multiplier = select(
          continues | step.stuck,
          x,
          block.first(x, mirror<Hermitian>(incoming_[i])));
      left_[i] =
          select(continues, postponed_[i], select(step.stuck, zero, a[i]));
      right_[i] = select(step.stuck, zero, multiplier);
      a[i] = mirror<Hermitian>(multiplier);
    }
    if (exchanges) {
      update</*Exchanges=*/true>(k, step.row);
    } else {
      update</*Exchanges=*/false>(k, step.row);
    }
    if (!any(step.pair)) {
      return;
    }
    // A pair gets its block of D and its second column of L, in place of what
    // the two loops above have left there.
    a[k + 1] = select(step.pair, link, a[k + 1]);
    next[k + 1] = select(step.pair, step.corner, next[k + 1]);
    for (Index i = k + 2; i < n_; ++i) {
      const E multiplier = block.second(
          mirror<Hermitian>(left_[i]), mirror<Hermitian>(incoming_[i]));
      next[i] = select(step.pair, mirror<Hermitian>(multiplier), next[i]);
      postponed_[i] = incoming_[i];
    }
  }

  // Subtracts left_ right_^T from the columns after k. On the same pass it
  // finishes the exchange, by writing outgoing_ to row and column p.
  template <bool Exchanges>
  BATCHED_INLINE void update(Index k, V p) {
    V column(k + 2);
    for (Index j = k + 1; j < n_; ++j, column = column + V(1)) {
      E* const a = A_.column(j);
      const Mask is_column = p == column;
      const E multiplier = right_[j];
      const E in_row = Exchanges ? mirror<Hermitian>(outgoing_[j]) : multiplier;
      V row = column;
      for (Index i = j; i < n_; ++i, row = row + V(1)) {
        E x = a[i];
        if constexpr (Exchanges) {
          x = select(is_column, outgoing_[i], select(p == row, in_row, x));
        }
        // See Note [Exact cancellation].
        a[i] = x - rounded_product(left_[i], multiplier);
      }
      make_real(a[j]);
    }
  }

  Matrix<E> A_;
  Index n_;
  // The columns that an exchange brings to the front, and takes away from it.
  E *incoming_, *outgoing_;
  // The two vectors of a step's outer product.
  E *left_, *right_;
  // The left vector for the second step of a pair.
  E* postponed_;
};

} // namespace at::native::batched
