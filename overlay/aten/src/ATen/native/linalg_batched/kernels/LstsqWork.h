#pragma once

#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/algorithms/LeastSquares.h>
#include <ATen/native/linalg_batched/kernels/Lstsq.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <algorithm>
#include <array>
#include <optional>

namespace at::native::batched {

// Every matrix is solved by plain QR first. Those that are not known to have
// full rank by the driver's rule are then solved again, in the driver's way.
//
// Since it reads a matrix twice, this work moves its own data. For that its
// team provides:
//
//   load_tall(T)                   A, or its transpose if it is wide
//   load(A)                        A, for the driver gelsy
//   panels(scratch, f)             loads some columns of B, and calls f(j, B)
//   store_solution(j, X)           stores those columns
//   store_residuals(j, residuals)  and their residuals
//   store_values(values)           stores the singular values
//   store_status(rank, info)
template <typename E, typename Team, typename Layout, int64_t PanelWidth>
class LstsqWork {
  using Driver = LapackLstsqDriverType;
  // Holds a column as long as the shorter side, which the routing bounds.
  template <typename T>
  using ShortColumn = std::array<T, kMaxLaneSize>;
  using V = real_t<E>;
  using Mask = mask_t<E>;

 public:
  LstsqWork(const MatrixBatch& A, const LeastSquares& job, int64_t sweeps)
      : job_(job),
        wide_(A.rows < A.cols),
        m_(A.rows),
        n_(A.cols),
        long_(std::max(m_, n_)),
        short_(std::min(m_, n_)),
        pivots_(job.driver == Driver::Gelsy),
        rcond_(threshold(job)),
        sweeps_(sweeps) {}

  int64_t scratch_size() const {
    return layout_.size;
  }

  int64_t cost() const {
    return long_ * short_ * (short_ + 4 + 2 * job_.B.cols) +
        (job_.singular_values ? 120 * short_ * short_ : 0);
  }

  void operator()(const Team& team, E* scratch) const {
    const Matrix<E> QR = qr_.in(scratch), R = QR.top_left(short_, short_);
    ShortColumn<E> tau;
    const Normalized<V> input = load_tall(team, QR);
    qr_factor(QR, tau.data());

    V rank(short_), info(0);
    Mask again = V(0) > V(0), zero = again, failed = again;
    if (job_.driver == Driver::Gels) {
      V largest(0);
      for (int64_t j = 0; j < short_; ++j) {
        largest = largest_binade(R.column(j), j + 1, largest);
      }
      zero = largest == V(0);
      info = select(zero, V(0), first_zero_on_diagonal(R));
    } else if (pivots_) {
      // Half of the limit leaves room for the bound's own error.
      const V limit(0.5 / std::max<double>(rcond_, Precision<E>::kEps));
      again = !(limit > condition_bound(R, square_.in(scratch)));
    } else {
      rank = count_values(team, R, input, failed, scratch);
      again = V(short_) > rank;
    }

    const Matrix<E> U = basis_.in(scratch), W = square_.in(scratch);
    std::optional<PivotedQr<E>> pivoted;
    ShortColumn<V> values;
    if (any(again) && pivots_) {
      const Matrix<E> A = copy_.in(scratch);
      team.load(A);
      normalize_matrix(A);
      pivoted.emplace(A, V(rcond_), U, work_.in(scratch).data);
      rank = select(again, pivoted->rank, rank);
    } else if (any(again)) {
      load_tall(team, copy_.in(scratch));
      failed = failed |
          (again &
           svd(copy_.in(scratch),
               U,
               values.data(),
               W,
               work_.in(scratch).data,
               sweeps_));
      conjugate(W);
    }
    info = select(failed, V(1), info);
    team.store_status(rank, info);

    team.panels(panel_.in(scratch), [&](int64_t j, Matrix<E> B) {
      Normalized<V> columns[PanelWidth];
      for (int64_t t = 0; t < B.cols; ++t) {
        columns[t] = keep_in_range(B.from(0, t).top_left(m_, 1));
      }
      const Matrix<E> second = second_.in(scratch).top_left(long_, B.cols);
      if (any(again)) {
        assign(second.top_left(m_, B.cols), [&](int64_t i, int64_t t) {
          return B(i, t);
        });
      }
      solve_full_rank(QR, tau.data(), wide_, B);
      if (pivoted) {
        pivoted->solve(second);
      } else if (any(again)) {
        solve_by_svd(
            wide_ ? W : U,
            values.data(),
            wide_ ? U : W,
            rank,
            product_.in(scratch),
            second);
      }
      if (any(again)) {
        assign(B.top_left(n_, B.cols), [&](int64_t i, int64_t t) {
          return select(again, second(i, t), B(i, t));
        });
      }
      if (any(zero)) {
        fill_where(zero, E(V(0)), B);
      }
      store(team, j, B, input, columns);
    });
  }

 private:
  // Replaces an rcond that is out of range, as the driver does in LAPACK.
  static double threshold(const LeastSquares& job) {
    const double eps = Precision<E>::kEps;
    if (job.driver == Driver::Gelsd) {
      return 0 < job.rcond && job.rcond < 1 ? job.rcond : eps;
    }
    return job.driver == Driver::Gelss && job.rcond < 0 ? 2 * eps : job.rcond;
  }

  Normalized<V> load_tall(const Team& team, Matrix<E> T) const {
    team.load_tall(T);
    if (wide_) {
      conjugate(T);
    }
    return normalize_matrix(T);
  }

  // Scaling down can make small entries underflow, so a matrix is scaled only
  // as far as the driver needs.
  static Normalized<V> keep_in_range(Matrix<E> M) {
    return normalize(M, Precision<E>::kSmallSquare, Precision<E>::kLargeSquare);
  }

  Normalized<V> normalize_matrix(Matrix<E> A) const {
    return job_.driver == Driver::Gels ? keep_in_range(A)
                                       : normalize(A, 1, Precision<E>::kLarge);
  }

  // Stores the singular values of R, and counts those that matter.
  V count_values(
      const Team& team,
      Matrix<E> R,
      Normalized<V> input,
      Mask& failed,
      E* scratch) const {
    const Matrix<E> copy = square_.in(scratch), none{};
    assign(
        copy, [&](int64_t i, int64_t j) { return i > j ? E(V(0)) : R(i, j); });
    ShortColumn<V> values;
    failed =
        svd(copy, none, values.data(), none, work_.in(scratch).data, sweeps_);
    V rank(0);
    for (int64_t i = 0; i < short_; ++i) {
      rank = select(values[i] > values[0] * V(rcond_), rank + V(1), rank);
    }
    finish(
        Matrix<V>{values.data(), short_, 1, short_},
        input.scale,
        !input.finite);
    team.store_values(values.data());
    return rank;
  }

  void store(
      const Team& team,
      int64_t j,
      Matrix<E> B,
      Normalized<V> input,
      const Normalized<V>* columns) const {
    V residuals[PanelWidth];
    for (int64_t t = 0; t < B.cols; ++t) {
      const V scale = columns[t].scale, ratio = scale / input.scale;
      const V poison =
          select(input.finite & columns[t].finite, V(0), V(Precision<E>::kNaN));
      // An infinite ratio would turn zeros into NaN.
      const Mask in_range = V(Precision<E>::kInf) > ratio;
      const V first = select(in_range, ratio, scale) + poison,
              rest = select(in_range, V(1), V(1) / input.scale);
      for (int64_t i = 0; i < n_; ++i) {
        B(i, t) = B(i, t) * first * rest + E(V(0));
      }
      if (job_.residuals) {
        residuals[t] =
            sum_of_squares(&B(n_, t), m_ - n_) * scale * scale + poison;
      }
    }
    team.store_solution(j, B);
    if (job_.residuals) {
      team.store_residuals(j, Matrix<V>{residuals, 1, B.cols, 1});
    }
  }

  const LeastSquares& job_;
  bool wide_;
  int64_t m_, n_, long_, short_;
  bool pivots_;
  double rcond_;
  int64_t sweeps_;

  Layout layout_;
  int64_t width_ = std::min(PanelWidth, job_.B.cols);
  Region qr_ = layout_.add(long_, short_),
         square_ = layout_.add(short_, short_),
         panel_ = layout_.add(long_, width_), work_ = layout_.add(short_, 5),
         // The rest serve the second solution.
      copy_ = pivots_ ? layout_.add(m_, n_) : layout_.add(long_, short_),
         basis_ = layout_.add(pivots_ ? n_ : long_, short_),
         second_ = layout_.add(long_, width_),
         product_ = layout_.add(short_, width_);
};

} // namespace at::native::batched
