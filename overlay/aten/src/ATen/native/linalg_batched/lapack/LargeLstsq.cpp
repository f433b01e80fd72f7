#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/lapack/LargeLstsq.h>

#include <ATen/Dispatch.h>
#include <ATen/native/linalg_batched/lapack/Buffer.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>
#include <ATen/native/linalg_batched/lapack/LstsqByQr.h>
#include <c10/util/TypeCast.h>

#include <limits>

namespace at::native::batched {

#if AT_BUILD_WITH_LAPACK()
namespace {

using Driver = LapackLstsqDriverType;

template <typename scalar_t>
void solve_range(
    const MatrixBatch& A,
    const LeastSquares& job,
    int64_t begin,
    int64_t end) {
  using T = typename c10::scalar_value_type<scalar_t>::type;
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  const auto lapack = job.driver == Driver::Gels
      ? lapackLstsq<Driver::Gels, scalar_t, T>
      : job.driver == Driver::Gelsy ? lapackLstsq<Driver::Gelsy, scalar_t, T>
      : job.driver == Driver::Gelsd ? lapackLstsq<Driver::Gelsd, scalar_t, T>
                                    : lapackLstsq<Driver::Gelss, scalar_t, T>;
  const auto m = c10::checked_convert<int>(A.rows, "int"),
             n = c10::checked_convert<int>(A.cols, "int"),
             k = c10::checked_convert<int>(job.B.cols, "int");
  const int64_t ld = std::max(m, n), values = std::min(m, n);
  Buffer<scalar_t> copy, work;
  Buffer<T> real_work;
  Buffer<int> int_work, order;
  copy.resize(1.0 * m * n);
  order.resize(n);
  const auto call =
      [&](int64_t i, int rows, scalar_t* space, int size, T* reals, int* ints) {
        lapack(
            'N',
            rows,
            n,
            k,
            copy,
            m,
            job.X.matrix<scalar_t>(i),
            static_cast<int>(ld),
            space,
            size,
            job.info.matrix<int>(i),
            order,
            static_cast<T>(job.rcond),
            job.rank.matrix<int>(i),
            reals,
            job.singular_values ? job.singular_values->matrix<T>(i) : nullptr,
            ints);
      };

  // This asks LAPACK for the sizes of its three workspaces; only gelsd reports
  // the last two. A size that is returned in a float may have been rounded
  // down.
  scalar_t best = 0;
  T best_reals = 0;
  int best_ints = 0;
  call(begin, m, &best, -1, &best_reals, &best_ints);
  const double round_up = 1.0 + std::numeric_limits<T>::epsilon();
  const int size = std::max(1, static_cast<int>(std::real(best) * round_up));
  work.resize(size);
  real_work.resize(std::max({best_reals * round_up, 2.0 * n, 5.0 * values}));
  int_work.resize(best_ints);

  std::optional<LstsqByQr<scalar_t>> by_qr;
  if (job.driver == Driver::Gelsy) {
    by_qr.emplace(m, n, k, job.rcond, copy);
  }

  // Some LAPACKs refuse what is not finite, and some turn it into numbers.
  for (const auto i : c10::irange(begin, end)) {
    scalar_t* const X = job.X.matrix<scalar_t>(i);
    int& rank = *job.rank.matrix<int>(i);
    const auto column = [&](int64_t j) { return X + j * ld; };
    bool finite = true;
    c10::SmallVector<int64_t, 8> spoiled;
    const auto load = [&](bool transposed) {
      copy_column_major<scalar_t>(
          A.transposed(transposed), i, copy, transposed ? n : m);
      std::fill_n(X, m < n ? ld * k : 0, scalar_t(0));
      copy_column_major(job.B, i, X, ld);
      finite = is_finite<scalar_t>(copy, int64_t{m} * n);
      spoiled.clear();
      if (finite && is_finite(X, ld * k)) {
        return;
      }
      for (const auto j : c10::irange(k)) {
        if (!finite || !is_finite(column(j), m)) {
          std::fill_n(column(j), m, scalar_t(0));
          spoiled.push_back(j);
        }
      }
    };
    const auto solve = [&](int rows) {
      // gelsy takes a nonzero entry to mean that its column must lead.
      std::fill_n(static_cast<int*>(order), n, 0);
      call(i, rows, work, size, real_work, int_work);
      return rank;
    };

    load(/*transposed=*/by_qr && m < n);
    rank = *job.info.matrix<int>(i) = 0;
    if (finite && by_qr) {
      const std::optional<int> found = by_qr->solve(X, solve);
      if (found && is_finite(X, ld * k)) {
        rank = *found;
      } else {
        load(/*transposed=*/false);
        solve(m);
      }
    } else if (finite) {
      solve(m);
    } else if (job.singular_values) {
      std::fill_n(job.singular_values->matrix<T>(i), values, kNaN);
    }
    for (const int64_t j : spoiled) {
      std::fill(column(j), column(j + 1), scalar_t(kNaN));
    }
    T* const squares = job.residuals ? job.residuals->matrix<T>(i) : nullptr;
    for (int64_t j = 0; squares && j < k; ++j) {
      squares[j] = static_cast<T>(squared_length(column(j) + n, ld - n));
    }
  }
}

} // namespace
#endif

void lstsq_lapack(const MatrixBatch& A, const LeastSquares& job, double flops) {
#if AT_BUILD_WITH_LAPACK()
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(A.dtype, "lstsq_lapack", [&] {
    for_each_range(
        job.X.count,
        flops,
        [&](int64_t begin, int64_t end) {
          solve_range<scalar_t>(A, job, begin, end);
        },
        threads_for_elements(A.count * A.rows * A.cols));
  });
#else
  TORCH_INTERNAL_ASSERT(false, "The LAPACK route needs LAPACK");
#endif
}

void lstsq_lapack_one(
    const MatrixBatch& A,
    const LeastSquares& job,
    int64_t index) {
#if AT_BUILD_WITH_LAPACK()
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(A.dtype, "lstsq_lapack", [&] {
    solve_range<scalar_t>(A, job, index, index + 1);
  });
#else
  TORCH_CHECK_LINALG(false, "torch.linalg.lstsq: the SVD failed to converge");
#endif
}

} // namespace at::native::batched
