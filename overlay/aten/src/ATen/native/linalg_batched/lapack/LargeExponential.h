#pragma once

#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/algorithms/Squaring.h>
#include <ATen/native/linalg_batched/kernels/TiledExponential.h>
#include <ATen/native/linalg_batched/lapack/Buffer.h>
#include <ATen/native/linalg_batched/lapack/Gemm.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/lapack/TaylorFormulas.h>

#include <vector>

// The steps of Note [The exponential] for one matrix at a time, with the
// products of BLAS or of a tiled kernel. Those are nearly all of the work, so
// the polynomial is evaluated with as few as are known to suffice.

#if AT_BUILD_WITH_LAPACK()

namespace at::native::batched {

template <typename E>
class LargeExponential {
  using T = real_t<E>;
  static constexpr bool kSingle = std::is_same_v<T, float>;
  // Columns are padded with zeros to whole runs, which compilers vectorize.
  static constexpr int kRun = kPaddedColumnBytes / sizeof(E), kSlots = 5;

 public:
  // A low degree leaves out the tiny entries that only long paths reach. Like
  // the op's own kernel, this risks that only where it saves much time.
  LargeExponential(int64_t n, bool may_lower_degree, bool in_tiles)
      : may_lower_degree_(may_lower_degree),
        in_tiles_(in_tiles),
        n_(n),
        ld_(at::divup(n, kRun) * kRun),
        memory_(
            kSlots * ld_ * n +
            (in_tiles ? (is_complex_v<E> ? 2 : 1) * (ld_ + kRun) * n : 0)),
        ones_(ld_),
        scales_(n) {
    clear_padding(slot(0));
  }

  // The result is dense and column-major.
  void run(const MatrixBatch& A, int64_t index, E* result) {
    const Matrix<E> X = slot(0);
    copy_column_major(A, index, X.data, ld_);
    const Balanced<T> input = balance_if_large(X, ones_.data(), scales_.data());
    if (!std::isfinite(input.norm)) {
      std::fill_n(result, n_ * n_, E(Precision<E>::kNaN));
      return;
    }
    const auto reach = [](const TaylorFormula& formula) {
      return static_cast<T>(
          kSingle ? formula.single_norm : formula.double_norm);
    };
    const TaylorFormula* const highest =
        std::end(kTaylorFormulas) - (kSingle ? 2 : 1);
    const TaylorFormula& formula = *std::find_if(
        may_lower_degree_ ? kTaylorFormulas : highest,
        highest,
        [&](const auto& f) { return input.norm <= reach(f); });
    T pieces = pieces_for(input.norm, reach(formula));
    if (pieces > 1) {
      fill(X, [&, share = 1 / pieces](int64_t i, int64_t j) {
        return X(i, j) * share;
      });
    }

    Matrix<E> F = evaluate(formula), next = slot(1);
    T* const ones = ones_.data();
    for (; pieces > 1; pieces /= 2) {
      absorb_ones(true, F, ones);
      fill(next, [=](int64_t i, int64_t j) {
        return F(i, j) * (ones[i] + ones[j]);
      });
      multiply(next, F, F, /*adds=*/true);
      std::swap(F, next);
    }
    add_ones(F, ones);
    if (input.is_scaled) {
      change_units(F, scales_.data(), /*back=*/true);
    }
    for_each_column(
        [&](int64_t j) { std::copy_n(F.column(j), n_, result + j * n_); });
  }

 private:
  Matrix<E> slot(int64_t k) const {
    return {&memory_[k * ld_ * n_], n_, n_, ld_};
  }

  void clear_padding(Matrix<E> C) const {
    for (const auto j : c10::irange(n_)) {
      std::fill_n(C.column(j) + n_, ld_ - n_, E(T(0)));
    }
  }

  template <typename F>
  void for_each_column(const F& f) const {
    const Workload columns{
        n_,
        /*nanoseconds_each=*/0.2 * n_,
        /*gain=*/1,
        threads_for_elements(n_ * n_)};
    share_out(columns, [&](int64_t begin, int64_t end) {
      for (const auto j : c10::irange(begin, end)) {
        f(j);
      }
    });
  }

  // C(i, j) := f(i, j), padding included.
  template <typename F>
  void fill(Matrix<E> C, const F& f) const {
    for_each_column([=](int64_t j) {
      for (int64_t i = 0; i < C.ld; i += kRun) {
        E run[kRun];
        for (int t = 0; t < kRun; ++t) {
          run[t] = f(i + t, j);
        }
        std::memcpy(&C(i, j), run, sizeof(run));
      }
    });
  }

  // C := A B, or C + A B.
  void multiply(Matrix<E> C, Matrix<E> A, Matrix<E> B, bool adds) const {
    if (in_tiles_) {
      constexpr ScalarType kReal = kSingle ? kFloat : kDouble;
      padded_product_stub(
          kCPU,
          PaddedProduct{
              is_complex_v<E> ? toComplexType(kReal) : kReal,
              n_,
              ld_,
              C.data,
              A.data,
              B.data,
              adds,
              slot(kSlots).data});
      return;
    }
    gemm<E>(C.top_left(n_, n_), T(1), {A.data, ld_}, {B.data, ld_}, n_, adds);
  }

  // Replaces the powers in the first slots by the formula's combinations.
  void combine(const TaylorFormula& formula) const {
    constexpr int kParts = 64 / sizeof(T);
    const int count = 2 * formula.stage + 1;
    const int64_t height = ld_ / kRun * kParts, apart = height * n_;
    for_each_column([&](int64_t j) {
      T* const column = reinterpret_cast<T*>(slot(0).column(j));
      for (T* x = column; x < column + height; x += kParts) {
        T powers[4][kParts];
        for (const auto p : c10::irange(formula.powers)) {
          std::memcpy(powers[p], x + p * apart, sizeof(powers[p]));
        }
        for (const auto k : c10::irange(count)) {
          T sum[kParts] = {};
          for (int p = formula.powers - 1; p >= 0; --p) {
            const auto factor = static_cast<T>(formula.factors[k][p]);
            for (int t = 0; t < kParts; ++t) {
              sum[t] += factor * powers[p][t];
            }
          }
          std::memcpy(x + k * apart, sum, sizeof(sum));
        }
      }
    });
  }

  // Returns the polynomial of the matrix in the first slot. The second slot is
  // then free.
  Matrix<E> evaluate(const TaylorFormula& formula) const {
    for (const auto p : c10::irange(1, formula.powers)) {
      clear_padding(slot(p));
      multiply(slot(p), slot(p - 1), slot(p == 3 ? 2 : 0), /*adds=*/false);
    }
    combine(formula);
    const Matrix<E> Y = slot(0), P = slot(3), Q = slot(4);
    if (formula.stage > 0) {
      multiply(Y, slot(1), slot(2), /*adds=*/true);
    }
    if (formula.stage < 2) {
      return Y;
    }
    const auto k = static_cast<T>(formula.k);
    fill(P, [=](int64_t i, int64_t j) { return P(i, j) + Y(i, j); });
    fill(Q, [=](int64_t i, int64_t j) { return Q(i, j) + Y(i, j) * k; });
    multiply(Q, P, Y, /*adds=*/true);
    return Q;
  }

  bool may_lower_degree_, in_tiles_;
  int64_t n_, ld_;
  Buffer<E> memory_;
  std::vector<T> ones_, scales_;
};

// Each matrix of the result has to be dense and column-major.
inline void exponential_one_by_one(
    const MatrixBatch& A,
    const MatrixBatch& result,
    double flops,
    bool in_tiles) {
  with_scalar_lanes(A.dtype, [&](auto entry) {
    using E = decltype(entry);
    for_each_range(A.count, flops, [&](int64_t begin, int64_t end) {
      LargeExponential<E> work(
          A.rows, /*may_lower_degree=*/A.count == 1 && A.rows > 40, in_tiles);
      for (const auto index : c10::irange(begin, end)) {
        work.run(A, index, result.matrix<E>(index));
      }
    });
  });
}

} // namespace at::native::batched

#endif
