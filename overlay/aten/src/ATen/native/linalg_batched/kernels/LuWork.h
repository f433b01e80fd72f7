#pragma once

#include <ATen/native/linalg_batched/algorithms/Determinant.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <algorithm>

// Note [A second opinion on singularity]
// Only equal rows cancel exactly in LU; equal columns leave a tiny pivot. An op
// that factors A^T in place of A, or the other way round, could thus miss a
// singular matrix that the op's own kernel reports. So if a pivot is small
// enough to be a rounded zero, the transpose is factored too. If that has an
// exact zero, the small pivots are set to zero, and the results are then not
// finite.

namespace at::native::batched {

// X = inv(A) B, or inv(A^T) B. With the conjugations, and by transposing the
// two batches, this gives every combination of `left` and `adjoint`.
struct RightHandSides {
  MatrixBatch B, X;
  bool transpose_A, conjugate_B, conjugate_X;
};

struct Factors {
  MatrixBatch LU, pivots;
};

// The work of every op that factors A. It fills those regions that have rows.
// Having one type of work for all these ops keeps a GPU's binary small.
template <typename Plan>
struct LuWork {
  using E = typename Plan::Entry;
  using V = real_t<E>;

  Region A, pivots;
  Region sides, inverse, Pt, info, det, sign, logabsdet;
  // Scratch memory: a column, and a matrix for the second opinion.
  Region order, other;
  typename Plan::Source source{};
  Pivoting pivoting = Pivoting::ForLU;
  bool solves_with_transpose = false;

  LuWork(Plan& plan, const MatrixBatch& input)
      : A(plan.load(input)),
        pivots(plan.add(std::min(A.rows, A.cols))),
        order(plan.add(A.rows)) {}

  void store(Plan& plan, const Factors& factors) const {
    plan.store(A, factors.LU);
    plan.store(pivots, factors.pivots);
  }

  void launch(Plan& plan, int64_t right_hand_sides = 0) const {
    const int64_t depth = pivots.rows / 2 + right_hand_sides;
    plan.launch_factorization(A, A.rows * A.cols * depth, *this);
  }

  template <typename Team>
  BATCHED_DEVICE C10_ALWAYS_INLINE void operator()(Team team, E* slab) const {
    const Matrix<E> LU = A.in(slab);
    V* const rows = pivots.reals_in(slab);
    const RowSwaps<V> swaps{rows, pivots.rows};
    factor_lu(team, LU, rows, pivoting);
    if (team.leads()) {
      read_off_factors(team, slab, swaps);
    }
    team.sync();
    if (Pt.rows) {
      team.columns(Pt.in(slab), [&](Index j, Matrix<E> part) {
        order_as_matrix(order.reals_in(slab), j, part);
      });
    }
    if (sides.rows) {
      team.sides(sides, slab, [&](Matrix<E> x) {
        solve_lu(team, LU, swaps, solves_with_transpose, x);
      });
    }
    if (inverse.rows) {
      // Solving A X = I keeps the residual I - A X small, and getri does not.
      // The identity already has its rows swapped.
      team.columns(inverse.in(slab), [&](Index, Matrix<E> x) {
        solve_lu(team, LU, RowSwaps<V>{}, /*transpose=*/false, x);
      });
    }
  }

 private:
  template <typename Team>
  BATCHED_DEVICE C10_ALWAYS_INLINE void
  read_off_factors(Team team, E* slab, RowSwaps<V> swaps) const {
    const Matrix<E> LU = A.in(slab);
    if (info.rows) {
      *info.reals_in(slab) = first_zero_on_diagonal(LU);
    }
    if (other.rows) {
      const auto doubtful = may_be_singular(LU);
      if (C10_UNLIKELY(any(doubtful))) {
        ask_the_transpose(team, slab, doubtful);
      }
    }
    if (det.rows) {
      *det.in(slab).data = lu_det(LU, swaps.pivots);
    }
    if (sign.rows) {
      lu_slogdet(
          LU, swaps.pivots, *sign.in(slab).data, *logabsdet.reals_in(slab));
    }
    if (Pt.rows) {
      swaps_as_order(swaps, order.reals_in(slab), LU.rows);
    }
  }

  // See Note [A second opinion on singularity].
  template <typename Team>
  BATCHED_DEVICE C10_ALWAYS_INLINE void
  ask_the_transpose(Team team, E* slab, mask_t<E> doubtful) const {
    const Matrix<E> LU = A.in(slab), second = other.in(slab);
    team.read(source, /*transposed=*/true, second);
    factor_lu(team.alone(), second, order.reals_in(slab), Pivoting::ForU);
    const V opinion = first_zero_on_diagonal(second);
    if (other.offset == A.offset) {
      // The device had no room to spare, so the first factors are made again.
      team.read(source, /*transposed=*/false, LU);
      factor_lu(team.alone(), LU, pivots.reals_in(slab), pivoting);
    }
    V& status = *info.reals_in(slab);
    status =
        heed_the_transpose(LU, doubtful, status, opinion, inverse.rows > 0);
  }
};

} // namespace at::native::batched
