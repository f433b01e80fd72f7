#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/QrGradients.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_qr_backward_stub, apply_qr_backward)
REGISTER_LANE_KERNEL(lanes_pinv_backward_stub, apply_pinv_backward)
REGISTER_LANE_KERNEL(lanes_lstsq_backward_stub, apply_lstsq_backward)

} // namespace at::native
