#pragma once

#include <ATen/Parallel.h>
#include <ATen/native/cpu/batched/Transfer.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Calls body(group, scratch) for every group of a batch, over threads. Each
// thread has `scratch_size` uninitialized entries, whatever the batch's size.
// `cost` is roughly how many operations on entries a group takes.
template <typename E, typename Body>
void for_each_group(int64_t count, int64_t scratch_size, int64_t cost, const Body& body) {
  static_assert(alignof(E) <= c10::gAlignment);
  constexpr int64_t kLanes = real_t<E>::kLanes;
  // Waking a thread pays from about 5 microseconds of work.
  constexpr int64_t kWorkPerThread = is_complex_v<E> ? 3000 : 8000;
  constexpr int64_t kGroupOverhead = 50;
  const int64_t grain = std::max<int64_t>(1, kWorkPerThread / (cost + kGroupOverhead));
  at::parallel_for(0, at::divup(count, kLanes), grain, [&](int64_t begin, int64_t end) {
    const auto scratch = c10::GetDefaultCPUAllocator()->allocate(scratch_size * sizeof(E));
    for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
      body(Group{first, std::min(kLanes, count - first)}, static_cast<E*>(scratch.get()));
    }
  });
}

constexpr int64_t scratch_size(int64_t rows, int64_t cols) {
  return scratch_ld(rows) * cols;
}

template <typename E>
Matrix<E> scratch_matrix(E* data, int64_t rows, int64_t cols) {
  return {data, rows, cols, scratch_ld(rows)};
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
