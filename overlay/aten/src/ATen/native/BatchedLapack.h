#pragma once

#include <ATen/Config.h>
#include <ATen/Parallel.h>
#include <c10/util/irange.h>

#include <algorithm>

#if AT_MKL_ENABLED()
extern "C" int MKL_Set_Num_Threads_Local(int);
#endif

namespace at::native::batched {

// Keeps LAPACK from starting threads inside ours. Most libraries see for
// themselves that they are in a parallel region. MKL stops looking once
// at::set_num_threads has run, and its getrf then corrupts pivots or hangs.
class SerialLapackGuard {
#if AT_MKL_ENABLED()
 public:
  SerialLapackGuard() = default;
  SerialLapackGuard(const SerialLapackGuard&) = delete;
  SerialLapackGuard& operator=(const SerialLapackGuard&) = delete;
  ~SerialLapackGuard() {
    MKL_Set_Num_Threads_Local(previous_);
  }

 private:
  int previous_ = MKL_Set_Num_Threads_Local(1);
#endif
};

// Calls lapack(i) for each of `count` matrices, of about `flops` operations
// each. Threads take whole matrices. A few large ones that are left over, which
// would leave threads idle, go one by one, with LAPACK's own threads.
template <typename F>
void for_each_matrix(int64_t count, double flops, const F& lapack) {
  constexpr double kFlopsPerCall = 2e3;
  constexpr double kFlopsPerThread = 5e4;
  constexpr double kFlopsPerLapackThread = 4e6;
  const int64_t threads = at::get_num_threads();
  const int64_t left_over = count % threads;
  const double lapack_threads =
      std::min<double>(threads, flops / kFlopsPerLapackThread);
  const bool one_by_one = count == 1 || left_over < 0.75 * lapack_threads;
  const int64_t spread = one_by_one ? count - left_over : count;

  const auto grain =
      static_cast<int64_t>(kFlopsPerThread / (flops + kFlopsPerCall));
  at::parallel_for(0, spread, grain, [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const SerialLapackGuard guard;
    for (const auto i : c10::irange(begin, end)) {
      lapack(i);
    }
  });
  for (const auto i : c10::irange(spread, count)) {
    lapack(i);
  }
}

} // namespace at::native::batched
