// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/SolverGradients.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_system_backward_stub, apply_system_backward)
REGISTER_GPU_LANE_KERNEL(lanes_inv_backward_stub, apply_inv_backward)
REGISTER_GPU_LANE_KERNEL(lanes_det_backward_stub, apply_det_backward)
REGISTER_GPU_LANE_KERNEL(lanes_log_det_backward_stub, apply_log_det_backward)
REGISTER_GPU_LANE_KERNEL(lanes_cholesky_backward_stub, apply_cholesky_backward)
REGISTER_GPU_LANE_KERNEL(
    lanes_lu_factor_backward_stub,
    apply_lu_factor_backward)

} // namespace at::native
