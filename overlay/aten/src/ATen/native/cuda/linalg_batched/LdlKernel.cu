// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Ldl.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_ldl_factor_stub, apply_ldl_factor)
REGISTER_GPU_LANE_KERNEL(lanes_ldl_solve_stub, apply_ldl_solve)

} // namespace at::native
