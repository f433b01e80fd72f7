#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/SolverGradients.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_system_backward_stub, apply_system_backward)
REGISTER_LANE_KERNEL(lanes_inv_backward_stub, apply_inv_backward)
REGISTER_LANE_KERNEL(lanes_det_backward_stub, apply_det_backward)
REGISTER_LANE_KERNEL(lanes_log_det_backward_stub, apply_log_det_backward)
REGISTER_LANE_KERNEL(lanes_cholesky_backward_stub, apply_cholesky_backward)
REGISTER_LANE_KERNEL(lanes_lu_factor_backward_stub, apply_lu_factor_backward)

} // namespace at::native
