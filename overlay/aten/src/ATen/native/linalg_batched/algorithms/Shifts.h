#pragma once

#include <ATen/native/linalg_batched/algorithms/SchurForm.h>

// Note [Telling an eigenvalue from its rounding]
// A logarithm fails at the eigenvalue zero, and an equation where two values
// meet. The diagonal of T cannot show that. Rounding moves a defective value by
// a root of eps, while a graded matrix has true values far below eps.
//
// So the question is whether A - z is singular to working precision. One back
// substitution nearly always rules that out. If it does not, the inverse S of
// A - z is formed from T. The trace of I - (A - z) S is then the relative error
// that the iteration has left in the determinant, and the products of A's and
// S's entries tell how far the rounding of A's own entries moves it. A - z is
// singular if the determinant is not known to a quarter. Neither measure
// depends on how rows and columns are scaled.
//
// Only the block that is `inside` takes part, since the rest is exact.

namespace at::native::batched {
namespace detail {

template <typename E, typename C>
BATCHED_INLINE C divide_inside(const SchurForm<E>& form, Index i, C z, C x) {
  using V = real_t<E>;
  return select(
      form.inside[i] > V(0), Divisor<C>(form.T(i, i) - z).divide(x), C(V(0)));
}

} // namespace detail

// An estimate of the norm of inv(T - z). It is NaN if that has no inverse.
template <typename E, typename C = Complex<real_t<E>>>
BATCHED_OUTLINED real_t<E>
norm_of_inverse(const SchurForm<E>& form, C z, const Workspace<E>& work) {
  using V = real_t<E>;
  C* const x = work.x;
  const Index n = form.T.rows;
  for (Index i = 0; i < n; ++i) {
    x[i] = C(V(0));
  }
  V largest(0), zero(0);
  substitute(form.T, x, n, [&](Index i) {
    // Each entry of the right-hand side gets the sign that makes x grow.
    const C push(select(V(0) > x[i].re, V(-1), V(1)));
    const C y = detail::divide_inside(form, i, z, x[i] + push);
    largest = larger(abs1(y), largest);
    zero = fmadd(abs1(y), V(0), zero);
    return y;
  });
  return largest + zero;
}

// The lanes among `asked` in which A - z is singular to working precision.
// `norm` is the estimate above.
template <typename E, typename C = Complex<real_t<E>>>
BATCHED_OUTLINED mask_t<E> is_eigenvalue(
    const SchurForm<E>& form,
    C z,
    real_t<E> norm,
    mask_t<E> asked,
    const Workspace<E>& work) {
  using V = real_t<E>;
  const mask_t<E> doubtful = asked & !(V(0.25) > norm * form.noise);
  if (C10_LIKELY(!any(doubtful))) {
    return doubtful;
  }
  const Index n = form.T.rows;
  const Matrix<C> Y = work.Y.top_left(n, n);
  const Matrix<E> S = work.part.top_left(n, n);
  set_identity(Y);
  C error(V(0));
  for (Index j = 0; j < n; ++j) {
    substitute(form.T, Y.column(j), j + 1, [&](Index i) {
      return Y(i, j) = detail::divide_inside(form, i, z, Y(i, j));
    });
    error.re = error.re + form.inside[j];
  }
  form.turn_sides(Y, form, /*undo=*/true);
  V squares(0);
  // A real basis takes the real part of S, and then the imaginary part.
  for (int part = 0; part < (is_complex_v<E> ? 1 : 2); ++part) {
    const C unit(V(1 - part), V(part));
    if (part == 1) {
      assign(Y, [&](Index i, Index j) { return C(Y(i, j).im); });
    }
    copy_from_complex(Y, S);
    work.leave(form.basis, S, form.dual);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i) {
        const C a = as_complex(form.A(i, j)), s = as_complex(S(j, i));
        error = fnmadd((i == j ? a - z : a) * s, unit, error);
        squares = add_square(a * s, squares);
      }
    }
  }
  const V doubt = abs1(error) + sqrt(squares) * V(4 * Precision<E>::kEps);
  return doubtful & !(V(0.25) > doubt);
}

template <typename E, typename C = Complex<real_t<E>>>
BATCHED_INLINE mask_t<E> is_eigenvalue(
    const SchurForm<E>& form,
    C z,
    mask_t<E> asked,
    const Workspace<E>& work) {
  return any(asked)
      ? is_eigenvalue(form, z, norm_of_inverse(form, z, work), asked, work)
      : asked;
}

} // namespace at::native::batched
