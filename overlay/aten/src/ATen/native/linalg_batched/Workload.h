#pragma once

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

// Note [Waking threads]
// A parallel region ends only when every thread has had a turn on a core. On an
// idle machine that takes microseconds. If another program keeps a core busy,
// it takes a time slice or two, however little work there is. So a call runs
// on threads in two cases only:
//
// - The op's own kernel takes longer than that wait.
// - The op's own kernel wakes threads too, and so runs the same risk. Even then
//   short work stays on one thread, if one is enough to beat that kernel.
//
// Every parallel loop of the batched routes goes through share_out().

namespace at::native::batched {

// A call whose work consists of `count` independent items.
struct Workload {
  int64_t count;
  // A rough estimate of the time of one item.
  double nanoseconds_each;
  // How many times longer the op's own kernel takes, if both have one thread.
  double gain;
  // The most threads that the op's own kernel would put to work.
  int64_t own_threads;
};

// The most threads that ATen uses to copy or compute this many elements.
inline int64_t threads_for_elements(int64_t elements) {
  constexpr int64_t kGrainOfTensorIterator = 32768;
  return at::divup(elements, kGrainOfTensorIterator);
}

// A loop over LAPACK, with about `flops` operations in each call. The op's own
// kernel makes the same calls.
inline Workload lapack_calls(int64_t count, double flops, int64_t own_threads) {
  // These are the rates of a fast core, so that short work is not taken for
  // long.
  constexpr double kNanosecondsPerCall = 200, kNanosecondsPerFlop = 0.03;
  return {
      count,
      kNanosecondsPerCall + kNanosecondsPerFlop * flops,
      /*gain=*/1,
      own_threads};
}

inline bool is_worth_threads(const Workload& work) {
  constexpr double kLongestWait = 8e6, kShortWork = 5e4;
  const double nanoseconds = work.count * work.nanoseconds_each;
  const bool outlasts_wait = work.gain * nanoseconds >= kLongestWait;
  if (work.count < 2 || (work.own_threads < 2 && !outlasts_wait)) {
    return false;
  }
  const int64_t threads = at::get_num_threads();
  return threads > 1 &&
      (nanoseconds >= kShortWork ||
       std::min(threads, work.own_threads) > work.gain);
}

// Calls body(begin, end) for ranges that cover the items.
template <typename Body>
void share_out(const Workload& work, const Body& body) {
  constexpr double kShortestShare = 4e3;
  if (is_worth_threads(work)) {
    const double grain = std::ceil(kShortestShare / work.nanoseconds_each);
    at::parallel_for(0, work.count, static_cast<int64_t>(grain), body);
  } else if (work.count > 0) {
    body(0, work.count);
  }
}

} // namespace at::native::batched
