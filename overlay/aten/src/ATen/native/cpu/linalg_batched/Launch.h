#pragma once

#include <ATen/native/cpu/linalg_batched/Pages.h>
#include <ATen/native/cpu/linalg_batched/Transfer.h>
#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// A group takes about as long in lanes as two of its matrices do in LAPACK.
template <typename E>
constexpr double kUsualGain = real_t<E>::kLanes / 2.0;

// Calls body(first, end, scratch) for ranges of matrices that cover a batch,
// over threads. A range starts at a whole group. Each call has `scratch_size`
// uninitialized entries, whatever the batch's size. `cost` is roughly how many
// operations on entries a group takes. `copied` is how many entries of each
// matrix the op's own kernel is known to copy, and `gain` is that of a
// Workload.
template <typename E, typename Body>
void for_each_share(
    int64_t count,
    int64_t scratch_size,
    int64_t cost,
    const Body& body,
    int64_t copied = 0,
    double gain = kUsualGain<E>) {
  static_assert(alignof(E) <= c10::gAlignment);
  constexpr int64_t kLanes = real_t<E>::kLanes, kGroupOverhead = 50;
  constexpr double kNanosecondsPerOperation = is_complex_v<E> ? 1.6 : 0.6;
  const Workload work{
      at::divup(count, kLanes),
      kNanosecondsPerOperation * (cost + kGroupOverhead),
      gain,
      threads_for_elements(count * copied)};
  share_out(work, [&](int64_t begin, int64_t end) {
    const auto scratch =
        c10::GetDefaultCPUAllocator()->allocate(scratch_size * sizeof(E));
    body(
        begin * kLanes,
        std::min(end * kLanes, count),
        static_cast<E*>(scratch.get()));
  });
}

// Calls body(group, scratch) for each group of the matrices [first, end). The
// scratch memory advances by `stride` from one group to the next.
template <typename E, typename Body>
C10_ALWAYS_INLINE void for_each_group(
    int64_t first,
    int64_t end,
    E* scratch,
    int64_t stride,
    const Body& body) {
  constexpr int64_t kLanes = real_t<E>::kLanes;
  for (; first < end; first += kLanes, scratch += stride) {
    body(Group{first, std::min(kLanes, end - first)}, scratch);
  }
}

// Each call fetches the memory behind two more entries of a group's output, and
// of the input that lies `ahead` matrices further on. Called during the
// arithmetic, it hides the latency that the transposes would meet. It guesses
// that the matrices are packed.
template <typename E>
class Prefetcher {
 public:
  Prefetcher(
      const MatrixBatch& input,
      const MatrixBatch& output,
      Group group,
      int64_t ahead)
      : input_(address(input, group.first + ahead)),
        output_(address(output, group.first)) {}

  C10_ALWAYS_INLINE void operator()() {
    constexpr size_t kCacheLine = 64, kBytes = 2 * sizeof(E);
    BATCHED_UNROLL
    for (size_t at = 0; at < kBytes; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(input_ + at));
      __builtin_prefetch(reinterpret_cast<const void*>(output_ + at), /*rw=*/1);
    }
    input_ += kBytes;
    output_ += kBytes;
  }

 private:
  // The addresses run past the ends of the tensors. A prefetch may do that, but
  // a pointer may not, so they are kept as integers.
  static uintptr_t address(const MatrixBatch& batch, int64_t index) {
    return reinterpret_cast<uintptr_t>(batch.data) +
        batch.offset(index) * (sizeof(E) / real_t<E>::kLanes);
  }

  uintptr_t input_, output_;
};

// Fetches the group that starts at `first`, if the matrices are packed.
template <typename E>
C10_ALWAYS_INLINE void prefetch_group(const MatrixBatch& batch, int64_t first) {
  constexpr uintptr_t kCacheLine = 64;
  const int64_t entries = batch.rows * batch.cols,
                size = elementSize(batch.dtype);
  if (batch.dims[0].stride == entries) {
    uintptr_t at =
        reinterpret_cast<uintptr_t>(batch.data) + batch.offset(first) * size;
    const uintptr_t end = at + entries * size * real_t<E>::kLanes;
    for (; at < end; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(at), 0, /*locality=*/2);
    }
  }
}

// Lays out a thread's scratch memory before there is any.
struct ScratchLayout {
  int size = 0;

  Region add(int64_t rows, int64_t cols) {
    const Region region{
        size,
        static_cast<int>(rows),
        static_cast<int>(cols),
        static_cast<int>(scratch_ld(rows))};
    size += region.ld * region.cols;
    return region;
  }
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
