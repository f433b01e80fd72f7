#pragma once

#include <ATen/native/linalg_batched/algorithms/Lu.h>

// The algorithms of Lu.h for M rows, where M is a small constant. A column then
// stays in registers through all its steps and is stored once. That saves the
// stores and short loops on which small matrices spend much of their time.
// The code grows as M^2. LD is the matrix's leading dimension.

namespace at::native::batched {

template <typename E, int M, int LD>
class FixedLu {
  using V = real_t<E>;
  using Mask = mask_t<E>;
  using Column = E[M];
  // masks[k][i]: the lanes in which step k swaps row k with row i.
  using Masks = Mask[M][M];

 public:
  // As lu_factor, but not for Pivoting::None.
  template <typename Tick>
  static C10_HOST_DEVICE void
  factor(E* A, Index cols, V* pivots, Pivoting pivoting, Tick tick) {
    Masks masks;
    Column x;
    for (Index j = 0; j < cols; ++j) {
      load(A + j * LD, x);
      factor_from<0>(A, j, x, masks, pivots, tick);
    }
    if (pivoting == Pivoting::ForU) {
      return;
    }
    // Each column of L still has the row order of its own step.
    const Index steps = cols < M ? cols : M;
    for (Index j = 0; j + 1 < steps && j + 2 < M; ++j) {
      load(A + j * LD, x);
      reorder_from<1>(A + j * LD, j, steps, x, masks);
    }
  }

  // As lu_solve. Null pivots stand for no swaps; others do not point upwards.
  template <bool Transpose>
  static C10_HOST_DEVICE void
  solve(const E* LU, const V* pivots, E* B, Index cols) {
    for (Index j = 0; j < cols; ++j, B += LD) {
      Column x;
      load(B, x);
      if (!Transpose && pivots) {
        swap_from<0, 1>(x, pivots);
      }
      substitute<Transpose, 0, 1>(LU, x);
      substitute<Transpose, M - 1, -1>(LU, x);
      if (Transpose && pivots) {
        swap_from<M - 1, -1>(x, pivots);
      }
      store(x, B);
      // Or compilers load all of LU ahead of the loop, only to spill it.
      BATCHED_FORGET(LU);
      BATCHED_FORGET(pivots);
    }
  }

  // X := weight inv(P L U). `order` is filled as by swaps_as_order.
  static C10_HOST_DEVICE void
  invert(const E* LU, const V* pivots, E weight, E* X, V* order) {
    Column x;
    BATCHED_UNROLL
    for (int i = 0; i < M; ++i) {
      x[i] = E(V(i));
    }
    swap_from<0, 1>(x, pivots);
    BATCHED_UNROLL
    for (int i = 0; i < M; ++i) {
      order[i] = real_part(x[i]);
    }
    V column(0);
    for (Index j = 0; j < M; ++j, X += LD, column = column + V(1)) {
      BATCHED_UNROLL
      for (int i = 0; i < M; ++i) {
        x[i] = select(order[i] == column, weight, E(V(0)));
      }
      substitute</*Transpose=*/false, 0, 1>(LU, x);
      substitute</*Transpose=*/false, M - 1, -1>(LU, x);
      store(x, X);
      BATCHED_FORGET(LU);
      BATCHED_FORGET(order);
    }
  }

 private:
  static BATCHED_INLINE void load(const E* column, Column& x) {
    BATCHED_UNROLL
    for (int i = 0; i < M; ++i) {
      x[i] = column[i];
    }
  }

  static BATCHED_INLINE void store(const Column& x, E* column) {
    BATCHED_UNROLL
    for (int i = 0; i < M; ++i) {
      column[i] = x[i];
    }
  }

  template <int K, typename MaskOf>
  static BATCHED_INLINE void swap(Column& x, const MaskOf& mask_of) {
    const E top = x[K];
    BATCHED_UNROLL
    for (int i = K + 1; i < M; ++i) {
      swap_where(mask_of(i), top, x[K], x[i]);
    }
  }

  // Takes column j through the steps from K, the last of which is its own.
  template <int K, typename Tick>
  static BATCHED_INLINE void
  factor_from(E* A, Index j, Column& x, Masks& masks, V* pivots, Tick& tick) {
    tick();
    E* const column = A + j * LD;
    if (j == K) {
      pivots[K] = own_step<K>(column, x, masks[K]);
      return;
    }
    swap<K>(x, [&](int i) { return masks[K][i]; });
    column[K] = x[K];
    if constexpr (K + 1 < M) {
      BATCHED_UNROLL
      for (int i = K + 1; i < M; ++i) {
        // See Note [Exact cancellation].
        x[i] = x[i] - rounded_product(A[i + K * LD], x[K]);
      }
      factor_from<K + 1>(A, j, x, masks, pivots, tick);
    }
  }

  template <int K>
  static BATCHED_INLINE V own_step(E* column, const Column& x, Mask* masks) {
    PivotSearch<E> search(x[K], V(K + 1));
    BATCHED_UNROLL
    for (int i = K + 1; i < M; ++i) {
      search.consider(x[i], V(i + 1));
    }
    column[K] = search.best;
    const Divisor<E> divisor = search.divisor();
    BATCHED_UNROLL
    for (int i = K + 1; i < M; ++i) {
      masks[i] = search.row == V(i + 1);
      column[i] = divisor.divide(select(masks[i], x[K], x[i]));
    }
    return search.row;
  }

  // Applies the swaps after step j to column j.
  template <int K>
  static BATCHED_INLINE void
  reorder_from(E* column, Index j, Index steps, Column& x, const Masks& masks) {
    if constexpr (K < M) {
      if (K > j) {
        if (K < steps) {
          swap<K>(x, [&](int i) { return masks[K][i]; });
        }
        column[K] = x[K];
      }
      reorder_from<K + 1>(column, j, steps, x, masks);
    }
  }

  template <int K, int Step>
  static BATCHED_INLINE void swap_from(Column& x, const V* pivots) {
    if constexpr (0 <= K && K < M) {
      swap<K>(x, [&](int i) { return pivots[K] == V(i + 1); });
      swap_from<K + Step, Step>(x, pivots);
    }
  }

  // Forward (Step = 1) or back substitution from row K, with LU or LU^T.
  template <bool Transpose, int K, int Step>
  static BATCHED_INLINE void substitute(const E* LU, Column& x) {
    if constexpr (0 <= K && K < M) {
      if constexpr (Transpose == (Step > 0)) {
        x[K] = Divisor<E>(LU[K + K * LD]).divide(x[K]);
      }
      BATCHED_UNROLL
      for (int i = K + Step; i != (Step > 0 ? M : -1); i += Step) {
        x[i] = fnmadd(LU[Transpose ? K + i * LD : i + K * LD], x[K], x[i]);
      }
      substitute<Transpose, K + Step, Step>(LU, x);
    }
  }
};

} // namespace at::native::batched
