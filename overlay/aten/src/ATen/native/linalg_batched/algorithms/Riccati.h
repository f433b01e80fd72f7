#pragma once

#include <ATen/native/linalg_batched/algorithms/HeavySteps.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>
#include <ATen/native/linalg_batched/algorithms/Solver.h>

// Note [The Riccati equation]
// For a guess X, let S = R + B^H X B, the gain K = inv(S) B^H X A, the closed
// loop F = A - B K, and G = B inv(S) B^H. What X lacks of the solution then
// solves a Riccati equation of its own,
//
//   D = F^H D inv(I + G D) F + H,
//
// where H is the residual of X. The doubling algorithm solves that, by taking
// 2^k steps of this recursion in its k-th step. It inverts neither A nor R.
// Passes of it correct X until the residual is only rounding, or until it shows
// that X is as accurate as the caller asks.
//
// The first guess is zero, which keeps exact zeros and does not depend on the
// units of the states. It fails if R is singular, or if Q does not see an
// unstable mode. The second guess is positive definite, and from there the
// recursion reaches the stabilising solution in those cases too. A result
// counts only if the powers of its closed loop vanish.
//
// A mode that the inputs barely reach makes X huge in one direction, and the
// rounding of that part swamps the rest, unless the direction is an axis. If
// both guesses fail, or the terms of the residual are far larger than X, the
// states are therefore turned until it is one.

namespace at::native::batched {

template <typename E>
class RiccatiSolver {
  using V = real_t<E>;
  using Steps = HeavySteps<E>;
  using Mask = mask_t<E>;
  static constexpr auto kEps = Precision<E>::kEps;

 public:
  // There are n states and m inputs. X may keep a relative error of `rtol`.
  BATCHED_INLINE RiccatiSolver(Arena<V>& arena, Index n, Index m, double rtol)
      : rtol_(rtol),
        F_(arena.template matrix<E>(n, n)),
        G_(arena.template matrix<E>(n, n)),
        H_(arena.template matrix<E>(n, n)),
        W_(arena.template matrix<E>(n, n)),
        P_(arena.template matrix<E>(n, n)),
        solved_(arena.template matrix<E>(n, 2 * n)),
        S_(arena.template matrix<E>(m, m)),
        gains_(arena.template matrix<E>(m, 2 * n)),
        thin_(arena.template matrix<E>(m, n)),
        turned_(arena.template matrix<E>(n, m + n)),
        turned_cost_(arena.template matrix<E>(n, n)),
        basis_(arena.template matrix<E>(n, n)),
        pivots_(arena.template vector<V>(n > m ? n : m)),
        sizes_(arena.template vector<V>(n)),
        units_(arena.template vector<V>(n)) {}

  // Only the Hermitian parts of Q and R count.
  C10_HOST_DEVICE Status<V>
  operator()(Matrix<E> A, Matrix<E> B, Matrix<E> Q, Matrix<E> R, Matrix<E> X) {
    A_ = A;
    B_ = B;
    Q_ = Q;
    R_ = R;
    X_ = X;
    Status<V> status;
    status.fail(
        !(has_finite_entries(A) & has_finite_entries(B) &
          has_finite_entries(Q) & has_finite_entries(R)),
        Failure::NotFinite);
    Mask open = status.is_fine();
    make_hermitian(open, Q);
    make_hermitian(open, R);
    assign(X, [](Index, Index) { return E(V(0)); });
    open = try_both_guesses(open, /*most_cancellation=*/1e5);
    if (C10_UNLIKELY(any(open))) {
      open = try_turned_states(open);
    }
    status.fail(open, Failure::IllPosed);
    finish_result(X, V(1), status);
    return status;
  }

 private:
  // Each of these two works in the lanes that are `open`, and returns those
  // that it has not solved.
  BATCHED_OUTLINED Mask try_both_guesses(Mask open, double most_cancellation) {
    const Mask asked = open;
    for (int guess = 0; guess < 2 && any(open); ++guess) {
      if (guess == 1) {
        guess_positive(open);
      }
      open = open & !converge(open);
    }
    return open | (asked & cancels(most_cancellation));
  }

  // Whether the terms of the last residual were so many times larger than X.
  BATCHED_INLINE Mask cancels(double factor) const {
    const V limit = sqrt(largest_entry(X_) * V(factor));
    Mask exceeds = no_lanes<V>();
    for (Index j = 0; j < X_.rows; ++j) {
      exceeds = exceeds | (sizes_[j] > limit);
    }
    return exceeds;
  }

  // In a basis that makes [B A] upper triangular, each state is reached only
  // through earlier ones.
  BATCHED_OUTLINED Mask try_turned_states(Mask open) {
    const Matrix<E> A = A_, B = B_, Q = Q_;
    const Index n = A.rows, m = B.cols;
    A_ = turned_.from(0, m);
    B_ = turned_.top_left(n, m);
    Q_ = turned_cost_;
    // Turning must not mix states whose units differ.
    for (Index j = 0; j < n; ++j) {
      const V unit = binade(sqrt(abs1(X_(j, j)) + abs1(Q(j, j))));
      const Mask is_known = (unit > V(0)) & (V(Precision<E>::kInf) > unit);
      units_[j] = select(is_known, unit, V(1));
    }
    const V* const u = units_;
    assign(A_, [&](Index i, Index j) { return A(i, j) * (u[i] / u[j]); });
    assign(B_, [&](Index i, Index j) { return B(i, j) * u[i]; });
    assign(Q_, [&](Index i, Index j) { return Q(i, j) / u[i] / u[j]; });
    set_identity(basis_);
    for (Index k = 0; k + 1 < n; ++k) {
      const Matrix<E> v = P_.top_left(n - k, 1);
      copy(turned_.from(k, k), v);
      const E tau = make_reflector(v.data, v.rows);
      reflect_columns(v.data, conj(tau), turned_.from(k, 0));
      conjugate(v);
      reflect_rows(v.data, tau, A_.from(0, k));
      reflect_rows(v.data, tau, basis_.from(0, k));
    }
    Steps::multiply(P_, Update::Product, Q_, basis_);
    Steps::multiply(Q_, Update::Product, adjoint(basis_), P_);
    make_hermitian(open, Q_);
    fill_where(open, E(V(0)), X_);
    const Mask solved = open & !try_both_guesses(open, 1e10);
    Steps::multiply(P_, Update::Product, basis_, X_);
    Steps::multiply(W_, Update::Product, P_, adjoint(basis_));
    make_hermitian(solved, W_);
    assign(X_, [&](Index i, Index j) {
      return select(solved, W_(i, j) * (u[i] * u[j]), X_(i, j));
    });
    // Rounding lets the inputs reach any mode, with a gain near 1 / eps. Such a
    // closed loop cancels in the caller's basis, and does not count.
    const Matrix<E> K = gains_.top_left(m, n);
    Steps::multiply(thin_, Update::Product, K, adjoint(basis_));
    assign(K, [&](Index i, Index j) { return thin_(i, j) * u[j]; });
    copy(A, F_);
    Steps::multiply(F_, Update::Subtract, B, K);
    Q_ = Q;
    measure_terms();
    return open & !(solved & !cancels(1 / (1e-15 + 1e-3 * rtol_)));
  }

  // The diagonal of Q is in the right units for each state. Where it is zero,
  // the least such cost stands in, or else the cost of moving a state.
  BATCHED_INLINE void guess_positive(Mask where) {
    V least(Precision<E>::kInf);
    for (Index k = 0; k < Q_.rows; ++k) {
      const V cost = abs1(Q_(k, k));
      least = select((cost > V(0)) & (least > cost), cost, least);
    }
    const V reach = largest_entry(B_);
    least = select(
        least == V(Precision<E>::kInf),
        largest_entry(R_) / reach / reach,
        least);
    assign(X_, [&](Index i, Index j) {
      const V cost = i == j ? larger(abs1(Q_(i, i)), least) : V(0);
      return select(where, E(cost), X_(i, j));
    });
  }

  // Corrects X in the lanes that are `going`, and returns those in which it
  // becomes the stabilising solution.
  BATCHED_INLINE Mask converge(Mask going) {
    constexpr int kMostPasses = 6;
    Mask done = no_lanes<V>();
    V correction(Precision<E>::kInf);
    // In a sensitive problem the corrections stay at the level of its errors.
    // Each further pass therefore accepts larger ones, up to 1e-4 of X.
    V accepted(1e-16);
    for (int pass = 0;; ++pass, accepted = accepted * V(100)) {
      linearize();
      going = going & has_finite_entries(H_);
      const V change = larger(correction, largest_entry(H_));
      measure_terms();
      const Mask is_final = (accepted * largest_entry(X_) > change) |
          !exceeds_sizes(H_, V(2 * kEps));
      const V growth =
          sum_of_powers(going & (is_final | !exceeds_sizes(H_, V(rtol_))));
      const Mask ends = is_final | !exceeds_sizes(H_, V(rtol_) / growth);
      done = done | (going & ends & (V(Precision<E>::kInf) > growth));
      going = going & !ends;
      if (pass == kMostPasses || !any(going)) {
        return done;
      }
      // Doubling squares the error, so the first pass may stop at its root.
      const double last_step = pass > 0 ? kEps : std::sqrt(kEps + rtol_) / 32;
      going = find_correction(going, V(last_step));
      correction = largest_entry(H_);
      assign(X_, [&](Index i, Index j) {
        return select(going, X_(i, j) + H_(i, j), X_(i, j));
      });
    }
  }

  // Finds F, G and H of the Note. With the closed loop, the residual is a sum
  // of terms no larger than X, and errors of K do not reach it to first order.
  BATCHED_OUTLINED void linearize() {
    const Index n = A_.rows, m = B_.cols;
    const Matrix<E> K = gains_.top_left(m, n), spread = gains_.from(0, n);
    Steps::multiply(thin_, Update::Product, adjoint(B_), X_);
    copy(R_, S_);
    Steps::multiply(S_, Update::Add, thin_, B_);
    Steps::multiply(K, Update::Product, thin_, A_);
    assign(spread, [&](Index i, Index j) { return conj(B_(j, i)); });
    solve(S_, gains_);
    Steps::multiply(G_, Update::Product, B_, spread);
    copy(A_, F_);
    Steps::multiply(F_, Update::Subtract, B_, K);

    assign(H_, [&](Index i, Index j) { return Q_(i, j) - X_(i, j); });
    Steps::multiply(P_, Update::Product, X_, F_);
    Steps::multiply(H_, Update::Add, adjoint(F_), P_);
    Steps::multiply(thin_, Update::Product, R_, K);
    Steps::multiply(H_, Update::Add, adjoint(K), thin_);
    make_hermitian(!no_lanes<V>(), H_);
  }

  // The terms of the residual's entry (i, j) are then at most sizes[i]
  // sizes[j].
  BATCHED_INLINE void measure_terms() {
    const Index n = A_.rows;
    for (Index j = 0; j < n; ++j) {
      sizes_[j] = V(0);
    }
    const auto add_sizes = [&](Matrix<E> weights, Matrix<E> factor) {
      for (Index k = 0; k < weights.rows; ++k) {
        const V weight = sqrt(abs1(weights(k, k)));
        for (Index j = 0; j < n; ++j) {
          sizes_[j] = fmadd(abs1(factor(k, j)), weight, sizes_[j]);
        }
      }
    };
    add_sizes(X_, F_);
    add_sizes(R_, gains_);
    for (Index j = 0; j < n; ++j) {
      sizes_[j] = sizes_[j] + sqrt(abs1(X_(j, j)) + abs1(Q_(j, j)));
    }
  }

  // H := D by doubling, in the lanes that are `going`. Returns those in which
  // a step falls to `last_step` times the size of X.
  BATCHED_INLINE Mask find_correction(Mask going, V last_step) {
    constexpr int kMostSteps = 64;
    const Index n = A_.rows;
    const Matrix<E> forward = solved_.top_left(n, n),
                    spread = solved_.from(0, n);
    Mask active = going;
    for (int step = 0; step < kMostSteps && any(active); ++step) {
      // Without F and G, a step leaves H as it is.
      if (any(!active)) {
        fill_where(!active, E(V(0)), F_);
        fill_where(!active, E(V(0)), G_);
      }
      set_identity(W_);
      Steps::multiply(W_, Update::Add, G_, H_);
      copy(F_, forward);
      copy(G_, spread);
      solve(W_, solved_);

      Steps::multiply(P_, Update::Product, H_, forward);
      Steps::multiply(W_, Update::Product, adjoint(F_), P_);
      make_hermitian(active, W_);
      assign(H_, [&](Index i, Index j) { return H_(i, j) + W_(i, j); });
      for (Index j = 0; j < n; ++j) {
        sizes_[j] = sqrt(abs1(X_(j, j)) + abs1(H_(j, j)));
      }
      active = active & exceeds_sizes(W_, last_step);
      if (any(active)) {
        Steps::multiply(P_, Update::Product, F_, spread);
        Steps::multiply(G_, Update::Add, P_, adjoint(F_));
        make_hermitian(active, G_);
        Steps::multiply(P_, Update::Product, F_, forward);
        copy(P_, F_);
      }
    }
    return going & has_finite_entries(H_) & !active;
  }

  // A bound on the sum of the squared norms of F's powers, which is how much a
  // residual can grow in X. It is Inf for a lane that is not `asked`, and
  // unless F is stable by more than rounding.
  BATCHED_INLINE V sum_of_powers(Mask asked) {
    constexpr int kMostSquarings = 46;
    const V inf(Precision<E>::kInf);
    V sum = inf, partial(1);
    for (int step = 0; step <= kMostSquarings && any(asked); ++step) {
      if (step > 0) {
        Steps::multiply(P_, Update::Product, W_, W_);
      }
      const Matrix<E> power = step > 0 ? P_ : F_;
      V squares(0);
      for (Index j = 0; j < power.cols; ++j) {
        squares = squares + sum_of_squares(power.column(j), power.rows);
      }
      const Mask vanishes = asked & (V(0.25) > squares);
      sum = select(vanishes, partial / (V(1) - squares), sum);
      partial = partial * (V(1) + squares);
      partial = select(partial > V(1e300), V(1e300), partial);
      asked = asked & (inf > squares) & !vanishes;
      assign(W_, [&](Index i, Index j) {
        return select(asked, power(i, j), E(V(0)));
      });
    }
    return sum;
  }

  // Whether an entry (i, j) of a Hermitian M is over unit sizes[i] sizes[j].
  BATCHED_INLINE Mask exceeds_sizes(Matrix<E> M, V unit) const {
    Mask exceeds = no_lanes<V>();
    for (Index j = 0; j < M.cols; ++j) {
      const V limit = unit * sizes_[j];
      for (Index i = 0; i <= j; ++i) {
        exceeds = exceeds | (abs1(M(i, j)) > limit * sizes_[i]);
      }
    }
    return exceeds;
  }

  static BATCHED_OUTLINED V largest_entry(Matrix<E> M) {
    V largest(0);
    for (Index j = 0; j < M.cols; ++j) {
      for (Index i = 0; i < M.rows; ++i) {
        largest = larger(abs1(M(i, j)), largest);
      }
    }
    return largest;
  }

  static BATCHED_INLINE void copy(Matrix<E> from, Matrix<E> to) {
    assign(to, [&](Index i, Index j) { return from(i, j); });
  }

  // `sides` := inv(M) `sides`. It destroys M.
  BATCHED_OUTLINED void solve(Matrix<E> M, Matrix<E> sides) const {
    if (M.rows > 0) {
      lu_factor(M, pivots_, Pivoting::ForLU, [] {});
      lu_solve(M, {pivots_, M.rows}, /*transpose=*/false, sides);
    }
  }

  double rtol_;
  Matrix<E> A_{}, B_{}, Q_{}, R_{}, X_{};
  Matrix<E> F_, G_, H_, W_, P_, solved_, S_, gains_, thin_;
  Matrix<E> turned_, turned_cost_, basis_;
  V *pivots_, *sizes_, *units_;
};

} // namespace at::native::batched
