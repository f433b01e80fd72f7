#pragma once

#include <c10/core/CPUAllocator.h>

#include <algorithm>

namespace at::native::batched {

// Uninitialized memory for LAPACK. It is aligned as a tensor is, since the last
// bits of MKL's results depend on that.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(double size) {
    resize(size);
  }
  void resize(double size) {
    memory_ = c10::GetDefaultCPUAllocator()->allocate(
        static_cast<size_t>(std::max(size, 1.0)) * sizeof(T));
  }
  operator T*() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  c10::DataPtr memory_;
};

} // namespace at::native::batched
