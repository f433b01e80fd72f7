// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/QrGradients.h>
#include <ATen/native/linalg_batched/kernels/SpectralGradients.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_qr_backward_stub, apply_qr_backward)
REGISTER_GPU_LANE_KERNEL(lanes_pinv_backward_stub, apply_pinv_backward)
REGISTER_GPU_LANE_KERNEL(lanes_eigh_backward_stub, apply_eigh_backward)
REGISTER_GPU_LANE_KERNEL(lanes_svd_backward_stub, apply_svd_backward)

} // namespace at::native
