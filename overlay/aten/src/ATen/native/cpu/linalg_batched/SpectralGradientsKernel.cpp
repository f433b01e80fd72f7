#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/SpectralGradients.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_eigh_backward_stub, apply_eigh_backward)
REGISTER_LANE_KERNEL(lanes_svd_backward_stub, apply_svd_backward)

} // namespace at::native
