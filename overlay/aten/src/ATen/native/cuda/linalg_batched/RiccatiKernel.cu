// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Riccati.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_KERNEL_FOR(
    AT_DISPATCH_FLOATING_TYPES,
    lanes_discrete_riccati_stub,
    apply_discrete_riccati)

} // namespace at::native
