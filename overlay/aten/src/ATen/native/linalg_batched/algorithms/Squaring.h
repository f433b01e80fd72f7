#pragma once

#include <ATen/native/linalg_batched/algorithms/Balance.h>

// Note [The exponential]
// Each matrix is halved until its own 1-norm is small. A Taylor polynomial of
// the result is then squared as many times.
//
// If the variables have different units or rates, the largest entry forces so
// many halvings that the others would vanish beside the ones of the identity.
// So the polynomial and its squares are held as S + F, where S is diagonal and
// holds those ones. Since S S = S, the square has the same S, and its F is
// S F + F S + F F. A diagonal entry that decays would in turn vanish beside its
// one, so F absorbs that one as soon as their sum is below a half.
//
// A matrix with a very large norm is balanced first. That saves squarings, and
// keeps the halvings from making its small entries underflow.

namespace at::native::batched {

// The result is NaN if a sum is not finite.
template <typename E>
BATCHED_INLINE real_t<E> one_norm(Matrix<E> A) {
  using V = real_t<E>;
  V norm(0), total(0);
  for (Index j = 0; j < A.cols; ++j) {
    V sum(0);
    for (Index i = 0; i < A.rows; ++i) {
      if constexpr (is_complex_v<E>) {
        // This is at most 12% above the modulus.
        sum = sum + (abs1(A(i, j)) + scale_of(A(i, j))) * V(0.5);
      } else {
        sum = sum + abs1(A(i, j));
      }
    }
    norm = larger(sum, norm);
    total = fmadd(sum, V(0), total);
  }
  return norm + total;
}

template <typename V>
struct Balanced {
  // The norm that decides the halvings.
  V norm;
  mask_t<V> is_scaled;
};

// A := inv(D) A D if its norm is large, and sets `ones` to 1. `scales` gets D,
// unless no lane is scaled.
template <typename E, typename V = real_t<E>>
BATCHED_INLINE Balanced<V> balance_if_large(Matrix<E> A, V* ones, V* scales) {
  using T = typename Precision<E>::T;
  const Index n = A.rows;
  V norm = one_norm(A);
  const mask_t<V> large = norm > V(1 << 20);
  if (C10_UNLIKELY(any(large))) {
    for (Index i = 0; i < n; ++i) {
      ones[i] = select(large, V(1), V(0));
      scales[i] = V(1);
    }
    // The ratio of any two scales has to be finite. Norms below 1 would save
    // nothing, and neither would exact convergence.
    constexpr T kLimit =
        power_of_two<T>(std::numeric_limits<T>::max_exponent / 2 - 1);
    balance_norms(
        A, /*inside=*/ones, scales, V(kLimit), /*least=*/V(1), /*sweeps=*/8);
    // An entry that only a path through all the rows reaches may be tiny now,
    // and large in the caller's units. So many more halvings keep it right.
    norm = select(large, one_norm(A) + V(n - 1), norm);
  }
  for (Index i = 0; i < n; ++i) {
    ones[i] = V(1);
  }
  return {norm, large};
}

// A := inv(D) A D, or the way back.
template <typename E>
BATCHED_INLINE void
change_units(Matrix<E> A, const real_t<E>* scales, bool back) {
  assign(A, [&](Index i, Index j) {
    return A(i, j) * (scales[back ? i : j] / scales[back ? j : i]);
  });
}

// The power of two that divides a norm down to `reach`. It is 1 for NaN.
template <typename V>
BATCHED_INLINE V pieces_for(V norm, V reach) {
  return select(norm > reach, scale_for(binade(norm * (V(2) / reach))), V(1));
}

// In the lanes of the mask, moves a one into F where that entry has decayed.
template <typename E>
BATCHED_INLINE void absorb_ones(mask_t<E> mask, Matrix<E> F, real_t<E>* ones) {
  using V = real_t<E>;
  for (Index i = 0; i < F.rows; ++i) {
    const E sum = F(i, i) + E(ones[i]);
    const mask_t<E> decayed = mask & (V(0.5) > abs1(sum));
    F(i, i) = select(decayed, sum, F(i, i));
    ones[i] = select(decayed, V(0), ones[i]);
  }
}

// F := S + F
template <typename E>
BATCHED_INLINE void add_ones(Matrix<E> F, const real_t<E>* ones) {
  for (Index i = 0; i < F.rows; ++i) {
    F(i, i) = F(i, i) + E(ones[i]);
  }
}

} // namespace at::native::batched
