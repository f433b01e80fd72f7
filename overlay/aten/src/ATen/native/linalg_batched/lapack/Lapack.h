#pragma once

#include <ATen/Config.h>
#include <ATen/Parallel.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/Threads.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>
#include <c10/util/irange.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <optional>

#if AT_MKL_ENABLED()
extern "C" int MKL_Set_Num_Threads_Local(int);
#endif

namespace at::native::batched {

// Keeps LAPACK from starting threads inside ours. A library that uses OpenMP
// sees for itself that it is in a parallel region. MKL stops looking once
// at::set_num_threads has run, and its getrf then corrupts pivots or hangs.
class SerialLapackGuard {
#if AT_MKL_ENABLED()
 public:
  SerialLapackGuard() {
    // A thread's first parallel_for sets MKL's thread count, and would undo
    // this. Each library that inlines it has a first of its own.
    at::internal::lazy_init_num_threads();
    at::get_num_threads();
    previous_ = MKL_Set_Num_Threads_Local(1);
  }
  SerialLapackGuard(const SerialLapackGuard&) = delete;
  SerialLapackGuard& operator=(const SerialLapackGuard&) = delete;
  ~SerialLapackGuard() {
    MKL_Set_Num_Threads_Local(previous_);
  }

 private:
  int previous_;
#endif
};

// Calls lapack(begin, end) for ranges that cover `count` matrices, of about
// `flops` operations each. Threads take whole matrices. A few large ones that
// are left over, which would leave threads idle, go one by one, with LAPACK's
// own threads. `own_threads` is that of a Workload. It is left out if the op's
// own kernel gives each thread some matrices too.
template <typename F>
void for_each_range(
    int64_t count,
    double flops,
    const F& lapack,
    std::optional<int64_t> own_threads = std::nullopt) {
  constexpr double kFlopsPerLapackThread = 4e6;
  const int64_t threads = at::get_num_threads();
  const int64_t left_over = count % threads;
  const double lapack_threads =
      std::min<double>(threads, flops / kFlopsPerLapackThread);
  const bool one_by_one = count == 1 || left_over < 0.75 * lapack_threads;
  const int64_t spread = one_by_one ? count - left_over : count;

  const Workload work =
      lapack_calls(spread, flops, own_threads.value_or(count));
  share_out(work, [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const SerialLapackGuard guard;
    std::optional<SerialOpenBlasGuard> openblas_guard;
    if (end - begin < spread) {
      openblas_guard.emplace();
    }
    lapack(begin, end);
  });
  if (spread < count) {
    lapack(spread, count);
  }
}

template <typename F>
void for_each_matrix(
    int64_t count,
    double flops,
    const F& lapack,
    std::optional<int64_t> own_threads = std::nullopt) {
  const auto range = [&](int64_t begin, int64_t end) {
    for (const auto i : c10::irange(begin, end)) {
      lapack(i);
    }
  };
  for_each_range(count, flops, range, own_threads);
}

// Zero times a number is NaN unless that number is finite. Separate sums let
// compilers use vectors.
template <typename scalar_t>
bool is_finite(const scalar_t* x, int64_t count) {
  using T = typename c10::scalar_value_type<scalar_t>::type;
  const T* const parts = reinterpret_cast<const T*>(x);
  const int64_t size =
      count * static_cast<int64_t>(sizeof(scalar_t) / sizeof(T));
  T sums[16] = {};
  for_each_tile<16>(0, size, [&](int64_t start, auto width) {
    for (int t = 0; t < decltype(width)::value; ++t) {
      sums[t] += parts[start + t] * 0;
    }
  });
  return std::all_of(sums, sums + 16, [](T sum) { return sum == 0; });
}

// Copies one matrix just before LAPACK needs it, while it can stay in cache. A
// strip of columns at a time uses whole cache lines of a row-major source, and
// a few rows at a time fill a vector for each store.
template <typename T>
void copy_column_major(
    const MatrixBatch& source,
    int64_t index,
    T* to,
    int64_t ld) {
  constexpr int kStrip = 64 / sizeof(T), kRun = 16 / sizeof(T);
  const T* const from = source.matrix<T>(index);
  const int64_t m = source.rows, down = source.row_stride,
                right = source.col_stride;
  const Workload work{
      source.cols,
      /*nanoseconds_each=*/0.5 * m,
      /*gain=*/1,
      threads_for_elements(m * source.cols)};
  share_out(work, [=](int64_t begin, int64_t end) {
    if (down == 1) {
      for (const auto j : c10::irange(begin, end)) {
        std::copy_n(from + j * right, m, to + j * ld);
      }
      return;
    }
    for (int64_t strip = begin; strip < end; strip += kStrip) {
      for_each_tile<kRun>(0, m, [=](int64_t i, auto height) {
        for (int64_t j = strip; j < std::min(strip + kStrip, end); ++j) {
          T run[decltype(height)::value];
          BATCHED_UNROLL
          for (int r = 0; r < decltype(height)::value; ++r) {
            run[r] = from[(i + r) * down + j * right];
          }
          std::memcpy(to + i + j * ld, run, sizeof(run));
        }
      });
    }
  });
}

} // namespace at::native::batched
