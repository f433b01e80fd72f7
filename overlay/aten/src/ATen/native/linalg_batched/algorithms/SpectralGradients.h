#pragma once

#include <ATen/native/linalg_batched/algorithms/Precision.h>
#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Ties.h>

// The gradients of eigh and svd: see Note [Gradients at ties].

namespace at::native::batched {
namespace detail {

// The division by the gap between values i and j.
template <typename E>
class Pair {
  using R = real_t<E>;
  static constexpr double kUlp = 2 * Precision<E>::kEps;

 public:
  BATCHED_INLINE Pair(R first, R second, R largest, bool reads_values)
      : own_(larger(abs1(first), abs1(second))),
        largest_(largest),
        reads_values_(reads_values),
        may_be_tied_(
            any(!(abs1(second - first) > largest * R(kWidestTie * kUlp)))) {}

  // Takes in two vectors and their cotangents, as the entries (k, i) and (k,
  // j).
  template <typename Entries, typename Cotangents>
  BATCHED_INLINE void
  add(Index length, const Entries& v, const Cotangents& g, Index i, Index j) {
    if (!may_be_tied_) {
      return;
    }
    R norms(0);
    for (Index k = 0; k < length; ++k) {
      const R a = abs1(v(k, i)), b = abs1(v(k, j));
      terms_ = terms_ + a * abs1(g(k, j)) + b * abs1(g(k, i));
      norms = norms + a + b;
    }
    inexact_ = select(norms > R(2), own_, inexact_);
  }

  BATCHED_INLINE E divide(E numerator, R gap) const {
    if (!may_be_tied_) {
      return numerator / gap;
    }
    const auto is_open = is_zero_over_zero<R>(
        abs1(numerator),
        terms_,
        abs1(gap),
        reach_of_tie<R>(reads_values_, inexact_, largest_, kUlp),
        kUlp);
    return select(is_open, E(R(reads_values_ ? NAN : 0)), numerator / gap);
  }

 private:
  R own_, largest_, terms_ = R(0), inexact_ = R(0);
  bool reads_values_, may_be_tied_;
};

// Divides by a singular value, whose vector has no direction if it is zero.
template <typename E>
BATCHED_INLINE E
divide_by_value(E numerator, real_t<E> value, bool reads_values) {
  using R = real_t<E>;
  const auto is_open = (value == R(0)) & (abs1(numerator) == R(0));
  return reads_values ? numerator / value
                      : select(is_open, numerator, numerator / value);
}

template <typename E>
BATCHED_INLINE real_t<E> largest_of(Matrix<E> M, real_t<E> largest) {
  for (Index j = 0; j < M.cols; ++j) {
    for (Index i = 0; i < M.rows; ++i) {
      largest = larger(abs1(M(i, j)), largest);
    }
  }
  return largest;
}

// Whether the imaginary part of diagonal(j) shows a phase, for any j below n.
// Only the team's leader finds out.
template <typename Team, typename E, typename Diagonal>
BATCHED_INLINE mask_t<E> shows_phase(
    const Team& team,
    Index n,
    const Diagonal& diagonal,
    Matrix<E> G,
    Matrix<E> other_G) {
  using R = real_t<E>;
  auto shows = R(0) > R(0);
  if constexpr (is_complex_v<E>) {
    if (team.leads()) {
      R turn(0);
      for (Index j = 0; j < n; ++j) {
        turn = larger(abs1(diagonal(j).im), turn);
      }
      const R largest = largest_of(G, largest_of(other_G, R(0)));
      shows = depends_on_phase<R>(turn, largest, 2 * Precision<E>::kEps);
    }
    team.sync();
  }
  return shows;
}

// assign() by a team, whose members then wait.
template <typename Team, typename E, typename F>
BATCHED_INLINE void assign_by(const Team& team, Matrix<E> A, const F& f) {
  team.columns(A, [&](Index first, Matrix<E> some) {
    assign(some, [&](Index i, Index j) { return f(i, first + j); });
  });
  team.sync();
}

} // namespace detail

// gV := gA = V (diag(gL) + skew(V^H gV) / gaps) V^H. gL may be null, and
// `has_gV` says whether gV holds a gradient. M and T are square. The team's
// leader gets back the lanes whose loss depends on a phase.
template <typename Team, typename E>
BATCHED_INLINE mask_t<E> eigh_gradient(
    const Team& team,
    const real_t<E>* L,
    Matrix<E> V,
    const real_t<E>* gL,
    Matrix<E> gV,
    bool has_gV,
    Matrix<E> M,
    Matrix<E> T) {
  using R = real_t<E>;
  const Index n = V.rows;
  auto has_phase = R(0) > R(0);
  if (has_gV) {
    update(team, M, Update::Product, adjoint(V), gV);
    has_phase = detail::shows_phase(
        team, n, [&](Index j) { return M(j, j); }, gV, gV.top_left(0, 0));
    team.share(0, n, [&](Index j) {
      const R largest = larger(abs1(L[0]), abs1(L[n - 1]));
      M(j, j) = E(gL ? gL[j] : R(0));
      for (Index i = 0; i < j; ++i) {
        detail::Pair<E> pair(L[i], L[j], largest, gL != nullptr);
        pair.add(n, V, gV, i, j);
        M(i, j) = pair.divide(M(i, j) - conj(M(j, i)), L[j] - L[i]) * R(0.5);
        M(j, i) = conj(M(i, j));
      }
    });
    team.sync();
    update(team, T, Update::Product, V, M);
  } else {
    detail::assign_by(
        team, T, [&](Index i, Index j) { return V(i, j) * gL[j]; });
  }
  update(team, gV, Update::Product, T, adjoint(V));
  return has_phase;
}

// The arguments of svd_gradient, where A = U diag(S) Vh is not wide.
template <typename E>
struct SvdGradient {
  Matrix<E> U, Vh, gU, gVh;
  const real_t<E>*S, *gS;
  // Scratch memory: two square matrices, and one like U.
  Matrix<E> J, K, T;
};

// U := gA. With J = U^H gU and K = Vh gVh^H, the part of gA within the span of
// U is U W Vh, where 2 W = skew(J + K) / gaps + skew(J - K) / sums of the
// values. gS may be null, and gU and gVh may have no rows. The team's leader
// gets back the lanes whose loss depends on a phase.
template <typename Team, typename E>
BATCHED_INLINE mask_t<E> svd_gradient(
    const Team& team,
    const SvdGradient<E>& arguments) {
  using R = real_t<E>;
  // Lambdas cannot capture structured bindings before C++20.
  const Matrix<E> U = arguments.U, Vh = arguments.Vh, gU = arguments.gU,
                  gVh = arguments.gVh, J = arguments.J, K = arguments.K,
                  T = arguments.T;
  const R *const S = arguments.S, *const gS = arguments.gS;
  const Index n = Vh.rows;
  const bool has_gU = gU.rows > 0, has_gV = gVh.rows > 0,
             reads_values = gS != nullptr;
  const E zero = E(R(0));
  if (!has_gU && !has_gV) {
    detail::assign_by(
        team, T, [&](Index i, Index j) { return U(i, j) * gS[j]; });
    update(team, U, Update::Product, T, Vh);
    return R(0) > R(0);
  }
  if (has_gU) {
    update(team, J, Update::Product, adjoint(U), gU);
  }
  if (has_gV) {
    update(team, K, Update::Product, Vh, adjoint(gVh));
  }
  const auto has_phase = detail::shows_phase(
      team,
      n,
      [&](Index j) {
        return (has_gU ? J(j, j) : zero) + (has_gV ? K(j, j) : zero);
      },
      gU,
      gVh);
  const bool is_tall = has_gU && U.rows > n;
  if (is_tall) {
    // What gU has outside the span of U is divided by the values themselves.
    detail::assign_by(team, T, [&](Index i, Index j) { return gU(i, j); });
    update(team, T, Update::Subtract, U, J);
    detail::assign_by(team, T, [&](Index i, Index j) {
      return detail::divide_by_value(T(i, j), S[j], reads_values);
    });
  }
  team.share(0, n, [&](Index j) {
    for (Index i = 0; i < j; ++i) {
      detail::Pair<E> pair(S[i], S[j], S[0], reads_values);
      E left = zero, right = zero;
      if (has_gU) {
        left = J(i, j) - conj(J(j, i));
        pair.add(U.rows, U, gU, i, j);
      }
      if (has_gV) {
        right = K(i, j) - conj(K(j, i));
        pair.add(
            n,
            [&](Index k, Index l) { return Vh(l, k); },
            [&](Index k, Index l) { return gVh(l, k); },
            i,
            j);
      }
      const E even = pair.divide(left + right, S[j] - S[i]),
              odd = pair.divide(left - right, S[j] + S[i]);
      J(i, j) = (even + odd) * R(0.5);
      J(j, i) = conj(even - odd) * R(0.5);
    }
    const E turn = is_complex_v<E> && has_gU && has_gV
        ? detail::divide_by_value(
              J(j, j) - conj(J(j, j)), S[j] + S[j], reads_values)
        : zero;
    J(j, j) = E(gS ? gS[j] : R(0)) + turn;
  });
  team.sync();
  update(team, T, is_tall ? Update::Add : Update::Product, U, J);
  update(team, U, Update::Product, T, Vh);
  return has_phase;
}

} // namespace at::native::batched
