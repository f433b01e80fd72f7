// Included ahead of every source of the drop-in, which is compiled without
// -fopenmp. With that flag Clang would call its own OpenMP runtime, and start a
// second pool of threads beside torch's. The runtimes of GCC, LLVM and Intel
// all export the three functions below, so at::parallel_for is given those.
#pragma once

#include <ATen/Config.h>

#if AT_PARALLEL_OPENMP && !defined(_OPENMP)

#include <cstdint>

extern "C" {
void GOMP_parallel(void (*)(void*), void*, unsigned threads, unsigned flags);
int omp_get_num_threads();
int omp_get_thread_num();
}

#define INTRA_OP_PARALLEL

namespace at::internal {
template <typename F>
void invoke_parallel(int64_t begin, int64_t end, int64_t grain, const F& f);
} // namespace at::internal

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <exception>

template <typename F>
void at::internal::invoke_parallel(
    int64_t begin,
    int64_t end,
    int64_t grain,
    const F& f) {
  std::atomic<bool> failed{false};
  std::exception_ptr first_error;
  auto take_share = [&] {
    const int64_t shares = std::min<int64_t>(
        omp_get_num_threads(), divup(end - begin, std::max<int64_t>(grain, 1)));
    const int thread = omp_get_thread_num();
    const int64_t size = divup(end - begin, shares),
                  first = begin + thread * size;
    try {
      if (first < end) {
        const ThreadIdGuard guard(thread);
        f(first, std::min(first + size, end));
      }
    } catch (...) {
      if (!failed.exchange(true)) {
        first_error = std::current_exception();
      }
    }
  };
  GOMP_parallel(
      [](void* work) { (*static_cast<decltype(take_share)*>(work))(); },
      &take_share,
      /*threads=*/0,
      /*flags=*/0);
  if (first_error) {
    std::rethrow_exception(first_error);
  }
}

#endif
