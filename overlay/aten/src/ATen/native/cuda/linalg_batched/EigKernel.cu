// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Eig.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_KERNEL_FOR(AT_DISPATCH_COMPLEX_TYPES, lanes_eig_stub, apply_eig)

} // namespace at::native
