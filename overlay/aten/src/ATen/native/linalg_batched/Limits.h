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

} // namespace at::native::batched
