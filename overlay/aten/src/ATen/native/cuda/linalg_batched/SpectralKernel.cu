// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Eigh.h>
#include <ATen/native/linalg_batched/kernels/Svd.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_eigh_stub, apply_eigh)
REGISTER_GPU_LANE_KERNEL(lanes_svd_stub, apply_svd)

} // namespace at::native
