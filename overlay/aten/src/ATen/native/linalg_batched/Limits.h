#pragma once

#include <cstdint>

// The lane kernels are written in the vector extension of GCC and Clang.
#if defined(__GNUC__)
#define AT_BATCHED_LANES_ENABLED() 1
#else
#define AT_BATCHED_LANES_ENABLED() 0
#endif

namespace at::native::batched {

// No lane kernel is given a square matrix with a longer side than this.
constexpr int64_t kMaxLaneSize = 64;
// A GPU kernel receives the strides of the batch in an array of this size.
constexpr int kMaxGpuBatchDims = 6;

// Some kernels round exactly as a loop of ATen does, and run only where that
// rounding is known. On x86-64, ATen's scalar loops fuse no multiply with an
// add, and its sum uses vectors of 32 bytes. Elsewhere both vary by build.
#if defined(__x86_64__)
constexpr bool kKnowsRoundingOfAten = true;
#else
constexpr bool kKnowsRoundingOfAten = false;
#endif

} // namespace at::native::batched
