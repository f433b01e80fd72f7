#pragma once

#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/linalg_batched/algorithms/Precision.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>

#include <optional>
#include <utility>
#include <vector>

namespace at::native::batched {

template <typename scalar_t>
double squared_length(const scalar_t* x, int64_t count) {
  // Separate sums can be added at the same time.
  double sums[4] = {};
  for_each_tile<4>(0, count, [&](int64_t start, auto width) {
    for (int t = 0; t < decltype(width)::value; ++t) {
      const double re = std::real(x[start + t]), im = std::imag(x[start + t]);
      sums[t] += re * re + im * im;
    }
  });
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Gives the results of gelsy for one matrix at a time, but mostly avoids its
// pivoting, which takes longer than all the rest. A plain QR factorization
// shows the rank if R is well conditioned up to a last block that is
// negligible. Otherwise gelsy is called on R, which is smaller than the matrix.
template <typename scalar_t>
class LstsqByQr {
  using T = typename c10::scalar_value_type<scalar_t>::type;
  static constexpr char kAdjoint = c10::is_complex<scalar_t>::value ? 'C' : 'T';

 public:
  // QR has room for the matrix, and X has max(m, n) rows of k columns.
  LstsqByQr(int m, int n, int k, double rcond, scalar_t* QR)
      : wide_(m < n),
        long_(std::max(m, n)),
        short_(std::min(m, n)),
        k_(k),
        rcond_(rcond),
        QR_(QR),
        tau_(short_),
        probe_(short_) {
    scalar_t for_qr = 0, for_q = 0;
    lapackGeqrf(long_, short_, QR, long_, tau_.data(), &for_qr, -1, &info_);
    lapackOrmqr(
        'L',
        'N',
        long_,
        k,
        short_,
        QR,
        long_,
        tau_.data(),
        QR,
        long_,
        &for_q,
        -1,
        &info_);
    // A size that LAPACK returns in a float may have been rounded down.
    work_.resize(1.001 * std::max({std::real(for_qr), std::real(for_q), T(1)}));
  }

  // QR holds the matrix, or the transpose of a wide one, and X the right-hand
  // sides. Returns the rank, or nothing if gelsy has to start afresh.
  // gelsy(rows) is to solve with that many rows of both, and return the rank.
  template <typename Gelsy>
  std::optional<int> solve(scalar_t* X, const Gelsy& gelsy) {
    if (wide_ && c10::is_complex<scalar_t>::value) {
      std::for_each(
          QR_, column(short_), [](scalar_t& x) { x = conjugated(x); });
    }
    lapackGeqrf(
        long_,
        short_,
        QR_,
        long_,
        tau_.data(),
        work_.data(),
        work_size(),
        &info_);
    const Lengths whole = lengths_from(0);
    if (!(Precision<T>::kSmall < whole.longest &&
          whole.longest < Precision<T>::kLarge)) {
      return std::nullopt;
    }
    // If rcond is above the level of rounding errors, the part that gelsy drops
    // depends on its pivots.
    const double negligible =
        whole.longest * std::min(rcond_, 2.0 * Precision<T>::kEps * long_);
    int rank = 0;
    while (rank < short_ && std::abs(column(rank)[rank]) > negligible) {
      ++rank;
    }
    const bool ends_there = rank > 0 && lengths_from(rank).all <= negligible;
    const bool revealed = ends_there && is_well_conditioned(rank, whole.all);

    if (wide_) {
      if (!revealed || rank < short_) {
        return std::nullopt;
      }
      substitute(kAdjoint, rank, k_, X, long_);
      apply_q('N', X);
      return rank;
    }
    apply_q(kAdjoint, X);
    if (revealed && 2 * rank >= short_) {
      if (rank < short_) {
        choose_free_unknowns(rank, X);
      }
      substitute('N', rank, k_, X, long_);
      return rank;
    }
    for (const auto j : c10::irange(short_)) {
      std::fill(column(j) + j + 1, column(j) + short_, scalar_t(0));
    }
    return gelsy(ends_there ? rank : short_);
  }

 private:
  struct Lengths {
    double longest, all;
  };

  static scalar_t conjugated(scalar_t x) {
    if constexpr (c10::is_complex<scalar_t>::value) {
      return std::conj(x);
    } else {
      return x;
    }
  }

  scalar_t* column(int64_t j) const {
    return QR_ + j * long_;
  }

  int work_size() const {
    return static_cast<int>(work_.size());
  }

  // Measures the columns of the trailing block of R that starts at (first,
  // first).
  Lengths lengths_from(int first) const {
    double longest = 0, all = 0;
    for (const auto j : c10::irange(first, short_)) {
      const double square = squared_length(column(j) + first, j + 1 - first);
      longest = std::max(longest, square);
      all += square;
    }
    return {std::sqrt(longest), std::sqrt(all)};
  }

  void apply_q(char trans, scalar_t* X) {
    lapackOrmqr(
        'L',
        trans,
        long_,
        k_,
        short_,
        QR_,
        long_,
        tau_.data(),
        X,
        long_,
        work_.data(),
        work_size(),
        &info_);
  }

  void substitute(char trans, int rank, int columns, scalar_t* X, int ld) {
    blasTriangularSolve('L', 'U', trans, 'N', rank, columns, QR_, long_, X, ld);
  }

  // x := R x or R^H x, for the leading block of R.
  void multiply(char trans, int rank, scalar_t* x) const {
    for (const auto step : c10::irange(rank)) {
      const int j = trans == 'N' ? step : rank - 1 - step;
      const scalar_t* const r = column(j);
      const scalar_t old = std::exchange(x[j], scalar_t(0));
      scalar_t sum = conjugated(r[j]) * old;
      for (const auto i : c10::irange(j)) {
        if (trans == 'N') {
          x[i] += r[i] * old;
        } else {
          sum += conjugated(r[i]) * x[i];
        }
      }
      x[j] = sum; // The diagonal of R is real.
    }
  }

  // Estimates the 2-norm of what apply(trans, x) multiplies by, with a few
  // steps of the power method.
  template <typename Apply>
  double estimate_norm(int rank, const Apply& apply) {
    // No structured matrix has a singular vector that is orthogonal to these.
    uint32_t state = 1;
    for (const auto i : c10::irange(rank)) {
      state = state * 1664525u + 1013904223u;
      probe_[i] = static_cast<T>(state / 4294967296.0 - 0.5);
    }
    double length = std::sqrt(squared_length(probe_.data(), rank));
    for (const char trans : {kAdjoint, 'N', kAdjoint, 'N'}) {
      const auto factor = static_cast<T>(1 / length);
      std::for_each(
          probe_.begin(), probe_.end(), [=](scalar_t& x) { x *= factor; });
      apply(trans, probe_.data());
      length = std::sqrt(squared_length(probe_.data(), rank));
    }
    return length;
  }

  // Half of the limit leaves room for the estimates' own error.
  bool is_well_conditioned(int rank, double frobenius_norm) {
    const double limit = 0.5 / std::max<double>(rcond_, Precision<T>::kEps);
    const double of_inverse = estimate_norm(rank, [&](char trans, scalar_t* x) {
      substitute(trans, rank, 1, x, rank);
    });
    return of_inverse * frobenius_norm < limit ||
        of_inverse *
            estimate_norm(
                rank,
                [&](char trans, scalar_t* x) { multiply(trans, rank, x); }) <
        limit;
  }

  // With R = [R1 R2], every x = (inv(R1) (c - R2 z), z) solves R x = c. This
  // finds the z that makes x shortest, and leaves (c - R2 z, z) in X.
  void choose_free_unknowns(int rank, scalar_t* X) {
    const int n = short_, free = n - rank;
    // z is the least squares solution of [inv(R1) R2; I] z = [inv(R1) c; 0].
    std::vector<scalar_t> system(int64_t{n} * (free + k_));
    const auto system_column = [&](int64_t j) { return system.data() + j * n; };
    for (const auto j : c10::irange(free)) {
      std::copy_n(column(rank + j), rank, system_column(j));
      system_column(j)[rank + j] = 1;
    }
    for (const int64_t j : c10::irange(k_)) {
      std::copy_n(X + j * long_, rank, system_column(free + j));
    }
    substitute('N', rank, free + k_, system.data(), n);
    work_.resize(std::max<size_t>(work_.size(), free + std::max(free, k_)));
    lapackGels(
        'N',
        n,
        free,
        k_,
        system.data(),
        n,
        system_column(free),
        n,
        work_.data(),
        work_size(),
        &info_);
    for (const int64_t j : c10::irange(k_)) {
      scalar_t* const x = X + j * long_;
      std::copy_n(system_column(free + j), free, x + rank);
      for (const auto t : c10::irange(rank, n)) {
        for (const auto i : c10::irange(rank)) {
          x[i] -= column(t)[i] * x[t];
        }
      }
    }
  }

  bool wide_;
  int long_, short_, k_;
  double rcond_;
  scalar_t* QR_;
  std::vector<scalar_t> tau_, probe_, work_;
  int info_ = 0;
};

} // namespace at::native::batched
