#pragma once

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/linalg_batched/algorithms/Eigh.h>
#include <ATen/native/linalg_batched/algorithms/Product.h>

namespace at::native::batched {

// hegv: solves A Q = B Q diag(d) with Q^H B Q = I, from the lower triangles of
// A and B, which it destroys. `work` needs 4n entries. Returns the lanes that
// failed.
template <typename E>
C10_HOST_DEVICE mask_t<E> generalized_eigh(
    Matrix<E> A,
    Matrix<E> B,
    real_t<E>* d,
    Matrix<E> Q,
    E* work,
    Index sweeps_for_each_value) {
  using V = real_t<E>;
  mask_t<E> failed = cholesky(B) > V(0);
  for (Index j = 0; j < A.cols; ++j) {
    failed = failed | !(V(Precision<E>::kInf) > real_part(B(j, j)));
    A(j, j) = E(real_part(A(j, j)));
    for (Index i = 0; i < j; ++i) {
      A(i, j) = conj(A(j, i));
    }
  }
  // With B = L L^H, this is the problem of inv(L) A inv(L)^H.
  const auto divide = [&](Matrix<E> M, bool adjoint) {
    solve_triangular(B, Triangle::Lower, Diagonal::Stored, adjoint, adjoint, M);
  };
  divide(A, /*adjoint=*/false);
  transpose(A);
  conjugate(A);
  divide(A, /*adjoint=*/false);
  failed =
      failed | eigh(A, /*transposed=*/false, d, Q, work, sweeps_for_each_value);
  divide(Q, /*adjoint=*/true);
  return failed;
}

} // namespace at::native::batched
