#pragma once

#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// What the algorithms that rest on the Schur form have in common. Each is a
// class whose constructor takes its scratch memory from an Arena, and whose
// work returns a Status.

namespace at::native::batched {

// Hands out scratch memory. Without memory, it only counts what is asked for.
template <typename V>
struct Arena {
  V* memory = nullptr;
  Index used = 0;

  template <typename E>
  BATCHED_INLINE Matrix<E> matrix(Index rows, Index cols) {
    // An odd distance between columns spreads a row over the cache's sets.
    const Index ld = rows | 1;
    V* data = memory ? memory + used : nullptr;
    used += ld * cols * (is_complex_v<E> ? 2 : 1);
    // A GPU aligns a complex number as a pair, which a real slab does not.
    if constexpr (alignof(E) > alignof(V)) {
      data += reinterpret_cast<uintptr_t>(data) % alignof(E) != 0;
      ++used;
    }
    return {reinterpret_cast<E*>(data), rows, cols, ld};
  }

  template <typename E>
  BATCHED_INLINE E* vector(Index size) {
    return matrix<E>(size, 1).data;
  }
};

enum class Failure {
  NotFinite = 1,
  Overflow,
  // The problem has no solution, or more than one.
  IllPosed,
  NoConvergence,
  // A real matrix has a negative eigenvalue, and so no real result.
  NegativeValue,
};

// The first failure of each lane, or zero.
template <typename V>
struct Status {
  V code = V(0);

  BATCHED_INLINE void fail(mask_t<V> where, Failure cause) {
    code = select(where & is_fine(), V(static_cast<int>(cause)), code);
  }
  BATCHED_INLINE mask_t<V> is_fine() const {
    return code == V(0);
  }
};

template <typename V>
BATCHED_INLINE mask_t<V> no_lanes() {
  return V(0) > V(0);
}

template <typename E>
BATCHED_OUTLINED mask_t<E> has_finite_entries(Matrix<E> A) {
  using V = real_t<E>;
  E zero(V(0));
  for (Index j = 0; j < A.cols; ++j) {
    for (Index i = 0; i < A.rows; ++i) {
      zero = zero + A(i, j) * V(0);
    }
  }
  return abs1(zero) == V(0);
}

// Multiplies a result by its scale, and fails where it overflows. Adding zero
// clears the signs of zeros: see Note [Iterating in lanes].
template <typename E>
BATCHED_OUTLINED void
finish_result(Matrix<E> X, real_t<E> scale, Status<real_t<E>>& status) {
  using V = real_t<E>;
  assign(X, [&](Index i, Index j) { return X(i, j) * scale + E(V(0)); });
  status.fail(!has_finite_entries(X), Failure::Overflow);
}

// A := (A + A^H) / 2 in the lanes of the mask.
template <typename E>
BATCHED_OUTLINED void make_hermitian(mask_t<E> mask, Matrix<E> A) {
  const real_t<E> half(0.5);
  for (Index j = 0; j < A.cols; ++j) {
    for (Index i = 0; i <= j; ++i) {
      const E mean = A(i, j) * half + conj(A(j, i)) * half;
      A(j, i) = select(mask, conj(mean), A(j, i));
      A(i, j) = select(mask, mean, A(i, j));
    }
  }
}

// x := x - factor y
template <typename E>
BATCHED_INLINE void subtract_multiple(E* x, E factor, const E* y, Index n) {
  for (Index i = 0; i < n; ++i) {
    x[i] = fnmadd(factor, y[i], x[i]);
  }
}

// Back substitution with the entries above T's diagonal, in the first n entries
// of x. settle(i) finds x[i] from what is left there, and returns the multiple
// of column i that is then taken from the entries above.
template <typename E, typename Settle>
BATCHED_INLINE void
substitute(Matrix<E> T, E* x, Index n, const Settle& settle) {
  for (Index i = n - 1; i >= 0; --i) {
    subtract_multiple(x, settle(i), T.column(i), i);
  }
}

} // namespace at::native::batched
