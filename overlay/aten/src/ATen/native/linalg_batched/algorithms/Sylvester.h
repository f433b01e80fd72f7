#pragma once

#include <ATen/native/linalg_batched/algorithms/Shifts.h>

// Sylvester's equation and the discrete Lyapunov equation, by the method of
// Bartels and Stewart. See Note [The triangular form].

namespace at::native::batched {

// trsyl: overwrites C with the Y of T Y + Y S = C, in the lanes that are
// `active`. T and S are upper triangular.
template <typename C>
BATCHED_OUTLINED void solve_triangular_sylvester(
    Matrix<C> T,
    Matrix<C> S,
    Matrix<C> Y,
    mask_t<C> active) {
  const C zero(real_t<C>(0));
  for (Index j = 0; j < Y.cols; ++j) {
    C* const y = Y.column(j);
    for (Index k = 0; k < j; ++k) {
      subtract_multiple(y, select(active, S(k, j), zero), Y.column(k), Y.rows);
    }
    substitute(T, y, Y.rows, [&](Index i) {
      y[i] = select(active, Divisor<C>(T(i, i) + S(j, j)).divide(y[i]), y[i]);
      return select(active, y[i], zero);
    });
  }
}

// Overwrites C with the Y of Y - T Y T^H = C. `w` is scratch for a column.
template <typename C>
BATCHED_OUTLINED void
solve_triangular_lyapunov(Matrix<C> T, Matrix<C> Y, C* w) {
  using V = real_t<C>;
  const Index n = T.rows;
  for (Index j = n - 1; j >= 0; --j) {
    // -w is what the later columns give to column j of Y T^H.
    for (Index i = 0; i < n; ++i) {
      w[i] = C(V(0));
    }
    for (Index k = j + 1; k < n; ++k) {
      subtract_multiple(w, conj(T(j, k)), Y.column(k), n);
    }
    C* const y = Y.column(j);
    const C own = conj(T(j, j));
    substitute(T, y, n, [&](Index i) {
      y[i] = Divisor<C>(fnmadd(T(i, i), own, C(V(1))))
                 .divide(fnmadd(T(i, i), w[i], y[i]));
      return fnmadd(y[i], own, w[i]);
    });
  }
}

namespace detail {

// Of the pairs of eigenvalues of two forms, the one for which an equation's
// divisor is least. Pairs of exact values are only checked for a zero divisor.
template <typename V>
struct ClosestPair {
  Complex<V> left = Complex<V>(V(0)), right = Complex<V>(V(0));
  V gap = V(Precision<V>::kInf);
  mask_t<V> any_meet = no_lanes<V>();

  // terms(left, right) gives the two numbers whose sum is the divisor.
  template <typename Form, typename Terms>
  BATCHED_INLINE ClosestPair(const Form& a, const Form& b, const Terms& terms) {
    for (Index j = 0; j < b.T.rows; ++j) {
      for (Index i = 0; i < a.T.rows; ++i) {
        const auto [p, q] = terms(a.T(i, i), b.T(j, j));
        const V size = abs1(p + q);
        any_meet = any_meet | (size == V(0)) |
            (abs1(q) * V(2 * Precision<V>::kEps) > size);
        const auto closer = (gap > size) & (a.inside[i] + b.inside[j] > V(0));
        left = select(closer, a.T(i, i), left);
        right = select(closer, b.T(j, j), right);
        gap = select(closer, size, gap);
      }
    }
  }
};

template <typename C>
struct Terms {
  C first, second;
};

} // namespace detail

template <typename E>
class SylvesterSolver {
  using V = real_t<E>;
  using C = Complex<V>;

 public:
  BATCHED_INLINE SylvesterSolver(Arena<V>& arena, Index m, Index n)
      : left_(arena, m), right_(arena, n), work_(arena, m > n ? m : n) {}

  // Overwrites X with the solution of A X + X B = X. B may be A itself.
  C10_HOST_DEVICE Status<V>
  operator()(Matrix<E> A, Matrix<E> B, Matrix<E> X, Index sweeps) {
    Status<V> status;
    const Normalized<V> side = normalize(X, 1, 1);
    status.fail(!side.finite, Failure::NotFinite);
    SchurForm<E>&a = left_, &b = B.data == A.data ? left_ : right_;
    a.decompose(A, sweeps, status);
    a.triangularize();
    if (&b != &a) {
      b.decompose(B, sweeps, status);
      b.triangularize();
      a.rescale(larger(a.scale, b.scale));
      b.rescale(a.scale);
    }

    const detail::ClosestPair<V> pair(
        a, b, [](C x, C y) { return detail::Terms<C>{x, y}; });
    status.fail(pair.any_meet, Failure::IllPosed);
    const auto asked = status.is_fine() & (V(Precision<E>::kInf) > pair.gap);
    const C zero(V(0));
    status.fail(
        is_eigenvalue(a, zero - pair.right, asked, work_), Failure::IllPosed);
    status.fail(
        is_eigenvalue(b, zero - pair.left, asked, work_), Failure::IllPosed);

    const Matrix<C> Y = work_.Y.top_left(X.rows, X.cols);
    work_.enter(a.dual, X, b.basis);
    copy_to_complex(X, Y);
    a.turn_sides(Y, b, /*undo=*/false);
    solve_triangular_sylvester(a.T, b.T, Y, status.is_fine());
    a.turn_sides(Y, b, /*undo=*/true);
    copy_from_complex(Y, X);
    work_.leave(a.basis, X, b.dual);
    finish_result(X, side.scale / a.scale, status);
    return status;
  }

 private:
  SchurForm<E> left_, right_;
  Workspace<E> work_;
};

template <typename E>
class LyapunovSolver {
  using V = real_t<E>;
  using C = Complex<V>;

 public:
  BATCHED_INLINE LyapunovSolver(Arena<V>& arena, Index n)
      : form_(arena, n), work_(arena, n) {}

  // Overwrites X with the solution of X - A X A^H = X. If X is Hermitian, it
  // stays exactly so.
  C10_HOST_DEVICE Status<V> operator()(Matrix<E> A, Matrix<E> X, Index sweeps) {
    Status<V> status;
    const Normalized<V> side = normalize(X, 1, 1);
    status.fail(!side.finite, Failure::NotFinite);
    V skew(0);
    for (Index j = 0; j < X.cols; ++j) {
      for (Index i = 0; i <= j; ++i) {
        skew = skew + abs1(X(i, j) - conj(X(j, i)));
      }
    }
    SchurForm<E>& a = form_;
    a.decompose(A, sweeps, status);
    a.triangularize();
    a.rescale(V(1));

    const detail::ClosestPair<V> pair(
        a, a, [](C x, C y) { return detail::Terms<C>{x * conj(y), C(V(-1))}; });
    status.fail(pair.any_meet, Failure::IllPosed);
    const auto asked = status.is_fine() & (V(0.5) > pair.gap);
    const auto check_mirror_of = [&](C value, mask_t<E> where) {
      const C mirror = Divisor<C>(conj(value)).divide(C(V(1)));
      status.fail(is_eigenvalue(a, mirror, where, work_), Failure::IllPosed);
    };
    check_mirror_of(pair.left, asked);
    check_mirror_of(pair.right, asked & (abs1(pair.left - pair.right) > V(0)));

    work_.enter(a.dual, X, a.dual);
    copy_to_complex(X, work_.Y);
    a.turn_sides(work_.Y, a, /*undo=*/false);
    solve_triangular_lyapunov(a.T, work_.Y, work_.x);
    a.turn_sides(work_.Y, a, /*undo=*/true);
    copy_from_complex(work_.Y, X);
    work_.leave(a.basis, X, a.basis);
    make_hermitian(skew == V(0), X);
    finish_result(X, side.scale, status);
    return status;
  }

 private:
  SchurForm<E> form_;
  Workspace<E> work_;
};

} // namespace at::native::batched
