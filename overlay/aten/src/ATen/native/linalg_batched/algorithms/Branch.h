#pragma once

#include <ATen/native/linalg_batched/algorithms/Shifts.h>

// Note [The negative axis]
// The principal root and logarithm jump across the negative real axis, and
// rounding decides on which side of it an eigenvalue lands.
//
// For a complex matrix, a value on the axis counts as above it. So does one
// that is below it only by rounding: the function is continued across the axis
// to reach it, and T stays as it is.
//
// A real matrix with a negative value has no real principal result. But a pair
// of equal ones with two eigenvectors is a half turn, the limit of rotations
// whose angle nears pi, and it gets the limit of their results. The complex
// result treats both values as above the axis. Its imaginary part is then a
// multiple of the projector on their plane, and the real result has a quarter
// turn of that plane in the place of i.

namespace at::native::batched {

// The principal square root of a number of any size. A zero imaginary part
// counts as positive.
template <typename V>
BATCHED_INLINE Complex<V> principal_root(Complex<V> z) {
  const V scale = scale_for(binade(sqrt(scale_of(z)))), factor = V(1) / scale;
  z.im = z.im + V(0);
  return square_root(z * factor * factor) * scale;
}

// The triangular form of a matrix, with the roots of its eigenvalues on the
// branch that the Note describes.
template <typename E>
struct Branch {
  using V = real_t<E>;
  using C = Complex<V>;

  SchurForm<E> form;
  Workspace<E> work;
  C* roots;

  BATCHED_INLINE Branch(Arena<V>& arena, Index n)
      : form(arena, n),
        work(arena, n),
        roots(arena.template vector<C>(n)),
        on_axis_(arena.template vector<V>(n)),
        plane_(arena.template matrix<V>(n, 4)) {}

  // Returns the root of the form's scale, which is a power of two.
  BATCHED_OUTLINED V decompose(Matrix<E> A, Index sweeps, Status<V>& status) {
    form.decompose(A, sweeps, status);
    if constexpr (!is_complex_v<E>) {
      split_half_turns();
    }
    form.triangularize();
    const V root = binade(sqrt(form.scale));
    form.rescale(root * root);
    return root;
  }

  // Finds `roots`. Returns the lanes of a real matrix that have negative
  // values.
  BATCHED_OUTLINED mask_t<E> choose_roots(Status<V>& status) {
    const Index n = form.T.rows;
    auto any_negative = no_lanes<V>();
    for (Index k = 0; k < n; ++k) {
      const C value = form.T(k, k);
      const V near = V(std::sqrt(Precision<E>::kEps)) * -value.re,
              noise = is_complex_v<E> ? form.noise * form.inside[k] : V(0);
      const mask_t<E> on_axis = (V(0) > value.re) &
          !((value.im > V(0)) | (-value.im > noise) | (-value.im > near));
      on_axis_[k] = select(on_axis, V(1), V(0));
      any_negative = any_negative | on_axis;
    }
    examine_values_near_axis(status);
    for (Index k = 0; k < n; ++k) {
      const C root = principal_root(form.T(k, k));
      const auto crosses = (on_axis_[k] > V(0)) & (V(0) > root.im);
      roots[k] = select(crosses, C(V(0)) - root, root);
    }
    return is_complex_v<E> ? no_lanes<V>() : any_negative;
  }

  // X := the function of A, from the function F of T. It destroys F.
  BATCHED_OUTLINED void restore(
      Matrix<C> F,
      Matrix<E> X,
      [[maybe_unused]] mask_t<E> has_negatives,
      [[maybe_unused]] Status<V>& status) {
    form.turn_sides(F, form, /*undo=*/true);
    copy_from_complex(F, X);
    if constexpr (!is_complex_v<E>) {
      if (C10_UNLIKELY(any(has_negatives))) {
        assign(work.part, [&](Index i, Index j) { return F(i, j).im; });
        status.fail(!add_quarter_turns(work.part, X), Failure::NegativeValue);
      }
    }
    work.leave(form.basis, X, form.dual);
  }

 private:
  // How far rounding may part the two values of a half turn, or couple them. It
  // stays small beside the value, which may be far below the norm.
  BATCHED_INLINE V slack_of(V value) const {
    const V least = abs1(value) * V(SchurForm<E>::kNoiseOfOne),
            most = least * V(16), noise = noise_of_blocks_;
    return select(noise > most, most, larger(noise, least));
  }

  // Makes two real values of each block that is a half turn but for rounding.
  // The entry between them keeps the sense of the turn as its sign.
  BATCHED_INLINE void split_half_turns() {
    const Matrix<E> H = form.H;
    noise_of_blocks_ = form.noise;
    for (Index k = 0; k + 1 < H.rows; ++k) {
      const V b = H(k, k + 1), c = H(k + 1, k);
      const auto splits = (V(0) > H(k, k)) & (abs1(c) > V(0)) &
          (slack_of(H(k, k)) > larger(abs1(b), abs1(c)));
      H(k, k + 1) = select(splits, (b - c) * V(Precision<E>::kEps), b);
      H(k + 1, k) = select(splits, V(0), c);
    }
  }

  // Rounding takes a sensitive or defective value further from the axis than
  // `noise`. This goes through the values below the axis, from the nearest on,
  // as long as the matrix is singular halfway between the value and the axis.
  BATCHED_INLINE void examine_values_near_axis(Status<V>& status) {
    const Index n = form.T.rows;
    for (mask_t<E> going = status.is_fine(); any(going);) {
      // No value that is 45 degrees from the axis is in question.
      C nearest(V(-1), V(-1));
      V where(-1), place(0);
      for (Index k = 0; k < n; ++k, place = place + V(1)) {
        const C value = form.T(k, k);
        const auto nearer = (form.inside[k] > on_axis_[k]) & (V(0) > value.im) &
            (V(0) > value.re) & (nearest.im * value.re > value.im * nearest.re);
        nearest = select(nearer, value, nearest);
        where = select(nearer, place, where);
      }
      going = going & (where > V(-1));
      if (!any(going)) {
        return;
      }
      const C halfway(nearest.re, nearest.im * V(0.5));
      const V norm = norm_of_inverse(form, halfway, work);
      if constexpr (is_complex_v<E>) {
        going = is_eigenvalue(form, halfway, norm, going, work);
        place = V(0);
        for (Index k = 0; k < n; ++k, place = place + V(1)) {
          on_axis_[k] = select(going & (where == place), V(1), on_axis_[k]);
        }
      } else {
        // A pair that is nearly normal is nearly a half turn, which is no
        // fault.
        going = going & !(V(16) > norm * -nearest.im);
        status.fail(
            is_eigenvalue(form, halfway, norm, going, work),
            Failure::NegativeValue);
        return;
      }
    }
  }

  // Takes P, the imaginary part of the result, apart into one term x y^T for
  // each negative value, and adds x0 y^T - x y0^T to X for each two in a row.
  // Returns the lanes in which all such pairs are half turns.
  BATCHED_INLINE mask_t<E> add_quarter_turns(Matrix<V> P, Matrix<V> X) const {
    const Matrix<V> H = form.H;
    const Index n = H.rows;
    V *const x = plane_.column(0), *const y = plane_.column(1),
             *const x0 = plane_.column(2), *const y0 = plane_.column(3);
    assign(plane_, [](Index, Index) { return V(0); });
    auto failed = no_lanes<V>();
    // The value that waits for its partner, or zero.
    V waiting(0);
    for (Index k = 0; k < n; ++k) {
      const auto here = on_axis_[k] > V(0);
      if (!any(here)) {
        continue;
      }
      const V value = H(k, k), slack = slack_of(value) * V(2);
      for (Index i = 0; i < n; ++i) {
        x[i] = select(here, P(i, k) / P(k, k), V(0));
        y[i] = select(here, P(k, i), V(0));
      }
      // x has to be an eigenvector, which only the rows of such values test.
      for (Index i = 0; i < k; ++i) {
        V residual = (H(i, i) - value) * x[i], size(0);
        for (Index j = i + 1; j <= k; ++j) {
          residual = fmadd(H(i, j), x[j], residual);
          size = fmadd(abs1(H(i, j)), abs1(x[j]), size);
        }
        const V allowed = fmadd(slack, abs1(x[i]), slack) +
            size * V(SchurForm<E>::kNoiseOfOne);
        failed = failed | ((on_axis_[i] > V(0)) & (abs1(residual) > allowed));
      }
      const auto is_second = here & (V(0) > waiting);
      failed = failed | (is_second & (abs1(value - waiting) > slack));
      const V sense = select(V(0) > H(k > 0 ? k - 1 : k, k), V(-1), V(1)),
              sign = select(is_second, sense, V(0));
      for (Index j = 0; j < n; ++j) {
        subtract_multiple(P.column(j), y[j], x, n);
        subtract_multiple(X.column(j), -sign * y[j], x0, n);
        subtract_multiple(X.column(j), sign * y0[j], x, n);
      }
      for (Index i = 0; i < n; ++i) {
        x0[i] = select(here, x[i], x0[i]);
        y0[i] = select(here, y[i], y0[i]);
      }
      waiting = select(is_second, V(0), select(here, value, waiting));
    }
    return !(failed | (V(0) > waiting));
  }

  // It is 1 for each value that counts as lying on the negative axis.
  V* on_axis_;
  Matrix<V> plane_;
  // The form's noise in the units of H, which rescale() leaves alone.
  V noise_of_blocks_ = V(0);
};

} // namespace at::native::batched
