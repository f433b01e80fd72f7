#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>
#include <ATen/native/linalg_batched/algorithms/Precision.h>

// Scaling by powers of two, which keeps squares in range and rounds nothing.
//
// Beyond Note [Lane types], this and the files that include it need & | ! and
// any() on masks, sqrt(x), and with_sign_of(size, x).

namespace at::native::batched {

template <typename T>
BATCHED_INLINE if_scalar_t<T> sqrt(T x) {
  return std::sqrt(x);
}

template <typename T>
BATCHED_INLINE if_scalar_t<T> with_sign_of(T size, T x) {
  return std::copysign(size, x);
}

// The largest binade among `so_far` and the parts of n entries.
template <typename E>
BATCHED_INLINE real_t<E> largest_binade(const E* x, Index n, real_t<E> so_far) {
  for (Index i = 0; i < n; ++i) {
    if constexpr (is_complex_v<E>) {
      so_far = larger(larger(binade(x[i].re), binade(x[i].im)), so_far);
    } else {
      so_far = larger(binade(x[i]), so_far);
    }
  }
  return so_far;
}

template <typename V>
struct Normalized {
  V scale;
  mask_t<V> finite;
};

// Divides A by the scale that brings its largest entry between two powers of
// two, with the least change. A matrix that is not finite becomes zero, on
// which every iteration ends at once.
template <typename E>
C10_HOST_DEVICE Normalized<real_t<E>> normalize(
    Matrix<E> A,
    typename Precision<E>::T lowest,
    typename Precision<E>::T highest,
    bool lower_triangle = false) {
  using V = real_t<E>;
  V largest(Precision<E>::kMin);
  for (Index j = 0; j < A.cols; ++j) {
    const Index top = lower_triangle ? j : 0;
    largest = larger(largest_binade(&A(top, j), A.rows - top, V(0)), largest);
  }
  const Normalized<V> result{
      scale_into_range(largest, V(lowest), V(highest)),
      V(Precision<E>::kInf) > largest};
  const V factor = V(1) / result.scale;
  for (Index j = 0; j < A.cols; ++j) {
    for (Index i = lower_triangle ? j : 0; i < A.rows; ++i) {
      A(i, j) = select(result.finite, A(i, j) * factor, E(V(0)));
    }
  }
  return result;
}

} // namespace at::native::batched
