#pragma once

#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Svd.h>

namespace at::native::batched {

// The determinant of an orthogonal matrix, which it destroys. Each reflector of
// its QR factorization changes the sign, and the diagonal of R holds 1 and -1.
template <typename V>
C10_HOST_DEVICE V orientation(Matrix<V> Q) {
  V sign(1);
  for (Index k = 0; k < Q.cols; ++k) {
    const V tau = reduce_column(Q, k);
    sign = select(tau == V(0), sign, -sign) * detail::sign_of(Q(k, k));
  }
  return sign;
}

// Factors a real A as R W diag(d) W^T, where R is the rotation that is nearest
// to A. The values d are the singular ones, but the last has the sign of det A.
// It destroys A. U is scratch memory of A's size, and `work` has 4n entries.
// Returns the lanes that failed.
template <typename V>
C10_HOST_DEVICE mask_t<V> nearest_rotation(
    Matrix<V> A,
    Matrix<V> R,
    V* d,
    Matrix<V> W,
    Matrix<V> U,
    V* work,
    Index sweeps_for_each_value) {
  const Index last = A.cols - 1;
  const auto failed = svd(A, U, d, W, work, sweeps_for_each_value);
  update(R, Update::Product, U, adjoint(W));
  assign(A, [&](Index i, Index j) { return R(i, j); });
  const V sign = orientation(A);
  d[last] = d[last] * sign;
  assign(R, [&](Index i, Index j) {
    return fmadd(U(i, last) * (sign - V(1)), W(j, last), R(i, j));
  });
  return failed;
}

} // namespace at::native::batched
