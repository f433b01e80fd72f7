#pragma once

namespace at::cuda {

inline int getCurrentCUDAStream() {
  return 0;
}

} // namespace at::cuda
