#pragma once

#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Schur.h>

// Note [Heavy steps]
// A large matrix spends nearly all its time in products and in the reduction to
// Schur form. The solvers reach those through HeavySteps, which has a second
// form for plain numbers in lapack/LargeSchur.h. Every file that runs a solver
// on plain numbers has to include that.

namespace at::native::batched {

// A := Z^H A Z, with the blocks that reduce_to_schur leaves. `tau` is scratch
// for a column. Returns the lanes that have not converged.
template <typename E>
BATCHED_INLINE mask_t<E>
reduce_plainly(Matrix<E> A, Matrix<E> Z, E* tau, Index sweeps) {
  reduce_to_hessenberg(A, Z, tau);
  return reduce_to_schur(A, Z, sweeps);
}

template <typename E, typename = void>
struct HeavySteps {
  static BATCHED_OUTLINED void multiply(
      const Matrix<E>& C,
      Update how,
      const Factor<E>& A,
      const Factor<E>& B) {
    update(C, how, A, B);
  }

  static BATCHED_INLINE mask_t<E>
  reduce(Matrix<E> A, Matrix<E> Z, E* tau, Index sweeps) {
    return reduce_plainly(A, Z, tau, sweeps);
  }
};

} // namespace at::native::batched
