// Enough of CUDA to run the kernels' own source on the CPU. A block's threads
// are fibers, and each runs from one barrier to the next alone, in an order
// that is drawn anew each time. A missing barrier thus gives wrong results.
#pragma once

#include <c10/util/Exception.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#undef CUDA_KERNEL_ASSERT
#define CUDA_KERNEL_ASSERT(condition) (emulator::asserted |= !(condition))

inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;

namespace emulator {
constexpr size_t kSharedBytes = 48 * 1024;
} // namespace emulator

// Twice what a block may have: what lies beyond its share has to stay as it is.
namespace at::native::batched::gpu {
alignas(16) int64_t
    batched_linalg_shared[2 * emulator::kSharedBytes / sizeof(int64_t)];
} // namespace at::native::batched::gpu

namespace emulator {

struct TooMuchSharedMemory {};

struct Fiber {
  ucontext_t context;
  bool done;
  char stack[64 * 1024];
};

inline ucontext_t scheduler;
inline std::vector<Fiber> fibers;
inline std::function<void()> kernel_call;
inline bool asserted;

inline void run_block(unsigned threads) {
  static std::mt19937 random;
  fibers.resize(threads);
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, sizeof(fiber.stack)};
    fiber.context.uc_link = &scheduler;
    fiber.done = false;
    const auto run = +[] {
      kernel_call();
      fibers[threadIdx.x].done = true;
    };
    makecontext(&fiber.context, run, 0);
  }
  std::vector<unsigned> order(threads);
  std::iota(order.begin(), order.end(), 0);
  for (unsigned done = 0; done == 0;) {
    std::shuffle(order.begin(), order.end(), random);
    for (const unsigned thread : order) {
      threadIdx.x = thread;
      swapcontext(&scheduler, &fibers[thread].context);
      done += fibers[thread].done;
    }
    TORCH_CHECK(done == 0 || done == threads, "not all reach a barrier");
  }
}

// What a launch in angle brackets is rewritten to.
inline void launch(
    unsigned blocks,
    unsigned threads,
    size_t shared_bytes,
    int /*stream*/,
    std::function<void()> call) {
  if (shared_bytes > kSharedBytes) {
    throw TooMuchSharedMemory{};
  }
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  kernel_call = std::move(call);
  asserted = false;
  blockDim.x = threads;
  auto* const shared = reinterpret_cast<unsigned char*>(
      at::native::batched::gpu::batched_linalg_shared);
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    std::memset(shared, 0xff, 2 * kSharedBytes); // NaN in every type
    run_block(threads);
    const unsigned char* beyond = shared + shared_bytes;
    TORCH_CHECK(
        *beyond == 0xff && !std::memcmp(beyond, beyond + 1, kSharedBytes - 1),
        "a block wrote beyond its shared memory");
  }
  TORCH_CHECK(!asserted, "device-side assert triggered");
}

} // namespace emulator

inline void __syncthreads() {
  swapcontext(&emulator::fibers[threadIdx.x].context, &emulator::scheduler);
}
