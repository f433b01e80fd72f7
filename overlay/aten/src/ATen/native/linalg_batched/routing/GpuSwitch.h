#pragma once

#include <c10/macros/Export.h>

namespace at::native::batched {

// Whether the GPU routes that have never run on a device may be taken. They are
// off unless TORCH_LINALG_UNPROVEN_GPU_ROUTES is 1, or Python has called
// torch.ops.batched_linalg.set_unproven_gpu_routes(True).
TORCH_API bool unproven_gpu_routes();

} // namespace at::native::batched
