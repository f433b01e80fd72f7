#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace at::native {

// rocSOLVER and rocBLAS put the batch on a grid's second or third axis, which
// some GPUs limit to 16 bits. A larger batch fails to launch, or is solved only
// in part (#192508, #196745).
#ifdef USE_ROCM
constexpr int64_t kLargestLibraryBatch = 65535;
#else
constexpr int64_t kLargestLibraryBatch = std::numeric_limits<int>::max();
#endif

// Calls f(first, count) for consecutive parts of a batch, each of which one
// call of a batched routine can take.
template <typename F>
void split_batch(int64_t batch_size, const F& f) {
  for (int64_t first = 0; first < batch_size; first += kLargestLibraryBatch) {
    f(first,
      static_cast<int>(std::min(kLargestLibraryBatch, batch_size - first)));
  }
}

} // namespace at::native
