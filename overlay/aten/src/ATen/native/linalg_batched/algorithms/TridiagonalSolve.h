#pragma once

#include <ATen/native/linalg_batched/algorithms/Cancellation.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

namespace at::native::batched {

// The LU factorization of a tridiagonal matrix, with partial pivoting. Step i
// can swap only the rows i and i + 1, which gives U a second superdiagonal.
template <typename E>
struct TridiagonalLu {
  using V = real_t<E>;
  Index n;
  // These hold the matrix at first. Then `lower` holds the multipliers, and the
  // other two belong to U.
  E *lower, *diagonal, *upper;
  // Each is scratch memory of n entries. `swapped` holds ones and zeros.
  E* second;
  V* swapped;

  // Returns the lanes that met a pivot of zero. See Note [Exact cancellation].
  C10_HOST_DEVICE mask_t<E> factor() const {
    const E zero(V(0));
    mask_t<E> singular = V(0) > V(1);
    // The two entries of row i that earlier steps have left.
    E first = diagonal[0], next = n > 1 ? upper[0] : zero;
    for (Index i = 0; i + 1 < n; ++i) {
      const E below = lower[i], middle = diagonal[i + 1],
              last = i + 2 < n ? upper[i + 1] : zero;
      const auto swaps = abs1(below) > abs1(first);
      swapped[i] = select(swaps, V(1), V(0));
      diagonal[i] = select(swaps, below, first);
      upper[i] = select(swaps, middle, next);
      second[i] = select(swaps, last, zero);
      const auto is_zero = abs1(diagonal[i]) == V(0);
      singular = singular | is_zero;
      lower[i] = Divisor<E>(diagonal[i]).divide(select(swaps, first, below));
      first = select(swaps, next, middle) - rounded_product(lower[i], upper[i]);
      next = select(swaps, zero - lower[i] * last, last);
    }
    diagonal[n - 1] = first;
    const auto ends_in_zero = abs1(first) == V(0);
    return singular | ends_in_zero;
  }

  // B := inv(A) B. The columns take turns in each row, since every entry has to
  // wait for the one before it.
  C10_HOST_DEVICE void solve(Matrix<E> B) const {
    for (Index i = 0; i + 1 < n; ++i) {
      const auto swaps = swapped[i] > V(0);
      for (Index j = 0; j < B.cols; ++j) {
        const E top = B(i, j), bottom = B(i + 1, j);
        B(i, j) = select(swaps, bottom, top);
        B(i + 1, j) = fnmadd(lower[i], B(i, j), select(swaps, top, bottom));
      }
    }
    for (Index i = n - 1; i >= 0; --i) {
      const Divisor<E> pivot(diagonal[i]);
      for (Index j = 0; j < B.cols; ++j) {
        E sum = B(i, j);
        if (i + 2 < n) {
          sum = fnmadd(second[i], B(i + 2, j), sum);
        }
        if (i + 1 < n) {
          sum = fnmadd(upper[i], B(i + 1, j), sum);
        }
        B(i, j) = pivot.divide(sum);
      }
    }
  }
};

} // namespace at::native::batched
