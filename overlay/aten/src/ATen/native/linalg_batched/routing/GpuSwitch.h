#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

namespace at::native::batched {

// Whether the GPU routes that have never run on a device may be taken. They are
// off unless TORCH_LINALG_UNPROVEN_GPU_ROUTES is 1, or Python has called
// torch.ops.batched_linalg.set_unproven_gpu_routes(True).
TORCH_API bool unproven_gpu_routes();

// Whether routes need no switch on this tensor's device.
inline bool has_proven_routes(const TensorBase& tensor) {
  return tensor.is_cpu() ||
      (tensor.is_cuda() && gpu_backend() && gpu_backend()->is_proven);
}

// Whether the switches allow a route that works on any device to be taken on
// this tensor's.
inline bool routes_are_on_for(const TensorBase& tensor) {
  return has_proven_routes(tensor) ? policy() != Policy::Stock
                                   : unproven_gpu_routes();
}

} // namespace at::native::batched
