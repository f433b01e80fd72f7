#pragma once

#include <ATen/native/linalg_batched/algorithms/Grading.h>
#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/algorithms/Signs.h>
#include <ATen/native/linalg_batched/algorithms/Tridiagonal.h>

namespace at::native::batched {
namespace detail {

// A := H^H A H, on the lower triangle. v[0] is stored here; w is scratch.
template <typename E>
BATCHED_INLINE void reflect_both_sides(const E* v, E tau, Matrix<E> A, E* w) {
  using V = real_t<E>;
  const Index n = A.rows;
  for (Index i = 0; i < n; ++i) {
    w[i] = v[i] * real_part(A(i, i));
  }
  E along(V(0));
  for (Index j = 0; j < n; ++j) {
    const E vj = v[j];
    E sum = w[j];
    for (Index i = j + 1; i < n; ++i) {
      w[i] = fmadd(A(i, j), vj, w[i]);
      sum = fmadd(conj(A(i, j)), v[i], sum);
    }
    w[j] = tau * sum;
    along = fmadd(conj(w[j]), vj, along);
  }
  along = tau * along * V(0.5);
  for (Index j = n - 1; j >= 0; --j) {
    w[j] = fnmadd(along, v[j], w[j]);
    const E vj = conj(v[j]), wj = conj(w[j]);
    for (Index i = j; i < n; ++i) {
      A(i, j) = fnmadd(w[i], vj, fnmadd(v[i], wj, A(i, j)));
    }
  }
}

} // namespace detail

// heevd: finds the eigenvalues d, in rising order, of the Hermitian matrix
// whose lower triangle A holds. It also finds the eigenvectors, unless Q has no
// rows. `transposed` says that A is the transpose of the caller's matrix. It
// destroys A, and `work` needs 4n entries. Returns the lanes that failed, whose
// results are NaN.
template <typename E>
C10_HOST_DEVICE mask_t<E> eigh(
    Matrix<E> A,
    bool transposed,
    real_t<E>* d,
    Matrix<E> Q,
    E* work,
    Index sweeps_for_each_value) {
  using V = real_t<E>;
  const Index n = A.rows;
  E *const tau = work, *const w = work + n;
  V* const e = reinterpret_cast<V*>(work + 2 * n);
  V* const origin = reinterpret_cast<V*>(work + 3 * n);
  for (Index k = 0; is_complex_v<E> && k < n; ++k) {
    A(k, k) = E(real_part(A(k, k)));
  }
  const Normalized<V> input = normalize(
      A, Precision<E>::kLarge, Precision<E>::kLarge, /*lower_triangle=*/true);
  const mask_t<E> reduced = has_small_blocks(columns_of(A), /*hermitian=*/true);
  // See Note [Graded matrices].
  const auto graded =
      (!reduced) & is_graded(n, [&](Index k) { return real_part(A(k, k)); });
  const bool sorted = any(graded);
  if (sorted) {
    sort_diagonal(graded, A, origin, d);
  }
  for (Index k = 0; k + 1 < n; ++k) {
    E* const v = &A(k + 1, k);
    tau[k] = make_reflector(v, n - k - 1);
    e[k] = real_part(v[0]);
    if (k + 2 < n) { // The last reflector is only a phase.
      v[0] = E(V(1));
      detail::reflect_both_sides(v, tau[k], A.from(k + 1, k + 1), w);
    }
  }
  for (Index k = 0; k < n; ++k) {
    d[k] = real_part(A(k, k));
  }
  if (Q.rows > 0) {
    form_bordered_q(A.from(1, 0), tau, Q);
  }
  if (is_complex_v<E> && transposed && any(reduced)) {
    for (Index k = 0; k + 1 < Q.rows; ++k) {
      move_phase_to_first_row(reduced, tau[k], Q, k);
    }
  }

  const mask_t<E> stuck = solve_tridiagonal(
      d,
      e,
      n,
      reduced,
      Q,
      sweeps_for_each_value,
      [&](auto mask, Index p, Index q) { swap_columns(mask, Q, p, q); });
  if (sorted) {
    restore_rows(origin, Q);
  }
  const auto failed = stuck | !input.finite;
  finish(Matrix<V>{d, n, 1, n}, input.scale, failed);
  choose_eigenvector_signs(reduced, columns_of(Q));
  finish(Q, V(1), failed);
  return failed;
}

} // namespace at::native::batched
