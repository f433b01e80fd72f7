#pragma once

#include <ATen/native/linalg_batched/algorithms/SquareRoot.h>
#include <ATen/native/linalg_batched/algorithms/Sylvester.h>

// The principal logarithm and its derivative, by inverse scaling and squaring.
// Square roots bring T near the identity. There log(I + X), the integral of
// inv(I + t X) X over t from 0 to 1, is summed by Gauss's rule, which gives a
// Pade approximant.
//
// Subtracting I would cancel on the diagonal. Since r - 1 = (r^2 - 1) / (r +
// 1), each root divides that difference instead, and it keeps all its digits.

namespace at::native::batched {

template <typename E>
class Logarithm {
  using V = real_t<E>;
  using C = Complex<V>;

 public:
  BATCHED_INLINE Logarithm(Arena<V>& arena, Index n, bool for_derivative)
      : branch_(arena, n),
        gaps_(arena.template vector<C>(n)),
        sum_(arena.template matrix<C>(n, n)),
        slope_(arena.template matrix<C>(n, for_derivative ? n : 0)) {}

  // A := its logarithm. For the derivative, D := the derivative along D.
  C10_HOST_DEVICE Status<V> operator()(Matrix<E> A, Matrix<E> D, Index sweeps) {
    Status<V> status;
    const SchurForm<E>& form = branch_.form;
    const V root_of_scale = branch_.decompose(A, sweeps, status);
    for (Index k = 0; k < A.rows; ++k) {
      status.fail(abs1(form.T(k, k)) == V(0), Failure::IllPosed);
    }
    status.fail(
        is_eigenvalue(form, C(V(0)), status.is_fine(), branch_.work),
        Failure::IllPosed);
    const mask_t<E> has_negatives = branch_.choose_roots(status);
    V scale(1);
    if (slope_.cols > 0) {
      // The logarithm jumps at a half turn.
      status.fail(has_negatives, Failure::NegativeValue);
      const Normalized<V> direction = normalize(D, 1, 1);
      status.fail(!direction.finite, Failure::NotFinite);
      scale = direction.scale;
      branch_.work.enter(form.dual, D, form.basis);
      copy_to_complex(D, slope_);
      form.turn_sides(slope_, form, /*undo=*/false);
    }
    const V power = approach_identity(root_of_scale, status);
    integrate();
    const Matrix<E> result = slope_.cols > 0 ? D : A;
    branch_.restore(sum_, result, has_negatives & status.is_fine(), status);
    finish_result(result, slope_.cols > 0 ? scale : power, status);
    return status;
  }

 private:
  // Up to this norm of X, the rule is exact to rounding, as is its derivative.
  static constexpr double kReach = 0.28;

  // Takes roots of T, and returns 2 to the power of their number. `slope_`
  // becomes the derivative of the last root, times that power.
  BATCHED_INLINE V approach_identity(V root_of_scale, Status<V>& status) {
    const Matrix<C> T = branch_.form.T;
    const Index n = T.rows;
    C* const roots = branch_.roots;
    const C one(V(1));
    for (Index k = 0; k < n; ++k) {
      gaps_[k] = T(k, k) * branch_.form.scale - one;
    }
    V power(1);
    mask_t<E> active = status.is_fine();
    for (bool is_first = true; any(active); is_first = false) {
      take_triangular_root(T, roots, active);
      if (is_first) {
        assign(T, [&](Index i, Index j) { return T(i, j) * root_of_scale; });
      }
      const V doubling = select(active, V(2), V(1));
      power = power * doubling;
      if (slope_.cols > 0) {
        solve_triangular_sylvester(T, T, slope_, active);
        assign(
            slope_, [&](Index i, Index j) { return slope_(i, j) * doubling; });
      }
      V norm(0);
      for (Index j = 0; j < n; ++j) {
        const C gap = T(j, j) - one;
        gaps_[j] = select(
            active & (V(0.5) > abs1(gap)),
            Divisor<C>(T(j, j) + one).divide(gaps_[j]),
            select(active, gap, gaps_[j]));
        V sum = sqrt(squared_modulus(gap));
        for (Index i = 0; i < j; ++i) {
          sum = sum + abs1(T(i, j));
        }
        norm = larger(sum, norm);
      }
      status.fail(power == V(Precision<E>::kInf), Failure::Overflow);
      active = active & (norm > V(kReach)) & status.is_fine();
      for (Index k = 0; k < n && any(active); ++k) {
        roots[k] = principal_root(T(k, k));
      }
    }
    return power;
  }

  // `sum_` := log(I + X), or its derivative along `slope_`. X has `gaps_` on
  // its diagonal, and T's entries above.
  BATCHED_INLINE void integrate() {
    // The positive nodes of Gauss's rules on [-1, 1], and their weights.
    constexpr double kFourPoints[][2] = {
        {0.33998104358485626, 0.65214515486254614},
        {0.86113631159405258, 0.34785484513745386}};
    constexpr double kEightPoints[][2] = {
        {0.18343464249564980, 0.36268378337836198},
        {0.52553240991632899, 0.31370664587788729},
        {0.79666647741362674, 0.22238103445337447},
        {0.96028985649753623, 0.10122853629037626}};
    constexpr bool is_single = sizeof(typename Precision<E>::T) == 4;
    assign(sum_, [](Index, Index) { return C(V(0)); });
    for (int k = 0; k < (is_single ? 4 : 8); ++k) {
      const double* const point =
          is_single ? kFourPoints[k / 2] : kEightPoints[k / 2];
      add_term((1 + (k % 2 ? point[0] : -point[0])) / 2, point[1] / 2);
    }
  }

  // With M = X + I / t, the term is inv(M) X / t, and its derivative along D is
  // inv(M) D inv(M) / t^2.
  BATCHED_INLINE void add_term(double t, double weight) {
    const Matrix<C> T = branch_.form.T, Y = branch_.work.Y;
    const Index n = T.rows;
    const bool for_derivative = slope_.cols > 0;
    C* const reciprocals = branch_.work.x;
    for (Index k = 0; k < n; ++k) {
      const C entry = gaps_[k] + C(V(1 / t));
      reciprocals[k] = conj(entry) * (V(1) / squared_modulus(entry));
    }
    const V factor(for_derivative ? weight / (t * t) : weight / t);
    for (Index j = 0; j < n; ++j) {
      const Index height = for_derivative ? n : j + 1;
      C* const y = Y.column(for_derivative ? j : 0);
      for (Index i = 0; i < height; ++i) {
        y[i] = for_derivative ? slope_(i, j) : i < j ? T(i, j) : gaps_[j];
      }
      substitute(
          T, y, height, [&](Index i) { return y[i] = y[i] * reciprocals[i]; });
      for (Index k = 0; for_derivative && k < j; ++k) {
        subtract_multiple(y, T(k, j), Y.column(k), n);
      }
      for (Index i = 0; i < height; ++i) {
        y[i] = for_derivative ? y[i] * reciprocals[j] : y[i];
        sum_(i, j) = sum_(i, j) + y[i] * factor;
      }
    }
  }

  Branch<E> branch_;
  C* gaps_;
  Matrix<C> sum_, slope_;
};

} // namespace at::native::batched
