#pragma once

#include <ATen/native/linalg_batched/algorithms/Branch.h>

// The principal square root, by the recurrence of Bjorck and Hammarling.
//
// Note [Roots of singular matrices]
// The entry that couples two zero eigenvalues of the root solves 0 u = sum. If
// the sum is more than rounding, zero is a defective value, and there is no
// principal root. If not, any u gives a root. The principal one has the null
// vectors of the matrix, and that decides u.

namespace at::native::batched {

// T := its root, whose diagonal holds `roots`, in the lanes that are `active`.
// amend(i, j, sum, u) returns the entry for which the recurrence gives u.
template <typename C, typename Amend>
BATCHED_INLINE void take_triangular_root(
    Matrix<C> T,
    const C* roots,
    mask_t<C> active,
    const Amend& amend) {
  for (Index j = 0; j < T.cols; ++j) {
    C* const u = T.column(j);
    u[j] = select(active, roots[j], u[j]);
    substitute(T, u, j, [&](Index i) {
      const C entry =
          amend(i, j, u[i], Divisor<C>(roots[i] + roots[j]).divide(u[i]));
      u[i] = select(active, entry, u[i]);
      return select(active, entry, C(real_t<C>(0)));
    });
  }
}

template <typename C>
BATCHED_OUTLINED void
take_triangular_root(Matrix<C> T, const C* roots, mask_t<C> active) {
  take_triangular_root(
      T, roots, active, [](Index, Index, C, C u) { return u; });
}

template <typename E>
class SquareRoot {
  using V = real_t<E>;
  using C = Complex<V>;

 public:
  BATCHED_INLINE SquareRoot(Arena<V>& arena, Index n) : branch_(arena, n) {}

  // A := its root
  C10_HOST_DEVICE Status<V> operator()(Matrix<E> A, Index sweeps) {
    Status<V> status;
    const V scale = branch_.decompose(A, sweeps, status);
    const mask_t<E> is_singular = round_to_zeros(status);
    const mask_t<E> has_negatives = branch_.choose_roots(status);
    take_root(is_singular, status);
    branch_.restore(branch_.form.T, A, has_negatives, status);
    finish_result(A, scale, status);
    return status;
  }

 private:
  // If the block that is `inside` is singular, this sets the values to zero
  // that are rounding errors. Returns those lanes.
  BATCHED_INLINE mask_t<E> round_to_zeros(Status<V>& status) {
    const SchurForm<E>& form = branch_.form;
    const Matrix<C> T = form.T;
    mask_t<E> is_singular =
        is_eigenvalue(form, C(V(0)), status.is_fine(), branch_.work);
    V least(Precision<E>::kInf);
    for (Index k = 0; k < T.rows; ++k) {
      const V size = abs1(T(k, k));
      const auto is_inside = form.inside[k] > V(0);
      least = select(is_inside & (least > size), size, least);
      // A semidefinite matrix has zeros that rounding makes negative.
      if constexpr (!is_complex_v<E>) {
        is_singular = is_singular |
            (is_inside & (form.noise > size) & (-T(k, k).re == size));
      }
    }
    if (C10_LIKELY(!any(is_singular))) {
      return is_singular;
    }
    // Rounding scatters a defective zero much further than a simple one.
    status.fail(is_singular & (least > form.noise * V(8)), Failure::IllPosed);
    for (Index k = 0; k < T.rows; ++k) {
      // A small positive value does no harm, and may be true.
      const V limit = form.noise * form.inside[k] *
          select(T(k, k).re > V(0), V(0.125), V(4));
      T(k, k) = select(is_singular & (limit > abs1(T(k, k))), C(V(0)), T(k, k));
    }
    return is_singular;
  }

  // See Note [Roots of singular matrices].
  BATCHED_INLINE void take_root(mask_t<E> is_singular, Status<V>& status) {
    const SchurForm<E>& form = branch_.form;
    const Matrix<C> U = form.T;
    const C* const roots = branch_.roots;
    // For the column in hand, `image` gathers -U x, where x is the null vector
    // that ends there, and `terms` the sizes of what has gone into each sum.
    C* const image = branch_.work.x;
    V* const terms = reinterpret_cast<V*>(branch_.work.part.data);
    const C zero(V(0));
    const V unit(SchurForm<E>::kNoiseOfOne);
    auto is_defective = no_lanes<V>();
    take_triangular_root(
        U, roots, status.is_fine(), [&](Index i, Index j, C sum, C u) {
          const auto ends_at_zero = abs1(roots[j]) == V(0);
          if (C10_LIKELY(!any(ends_at_zero))) {
            return u;
          }
          for (Index k = 0; i + 1 == j && k < j; ++k) {
            image[k] = zero;
            terms[k] = V(0);
          }
          const auto couples = ends_at_zero & (abs1(roots[i]) == V(0));
          const V rounding = fmadd(terms[i], unit, form.noise * V(8));
          is_defective = is_defective | (couples & (abs1(sum) > rounding));
          const C x =
              select(couples, zero, Divisor<C>(roots[i]).divide(image[i] - u));
          u = select(couples, image[i], u);
          subtract_multiple(image, x, U.column(i), i);
          for (Index k = 0; k < i; ++k) {
            terms[k] = fmadd(abs1(U(k, i)), abs1(u), terms[k]);
          }
          return u;
        });
    if (C10_UNLIKELY(any(is_singular))) {
      // Beside a simple zero, a defective one shows by the size of the root.
      V largest(0);
      for (Index j = 0; j < U.cols; ++j) {
        for (Index i = 0; i < j; ++i) {
          const V inside = form.inside[i] * form.inside[j];
          largest = larger(abs1(U(i, j)) * inside, largest);
        }
      }
      const V growth(1 / std::sqrt(std::sqrt(Precision<E>::kEps)));
      is_defective = is_defective |
          (is_singular & (largest * largest > form.noise / unit * growth));
    }
    status.fail(is_defective, Failure::IllPosed);
  }

  Branch<E> branch_;
};

} // namespace at::native::batched
