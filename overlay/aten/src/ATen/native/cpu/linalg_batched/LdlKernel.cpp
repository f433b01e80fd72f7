#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Ldl.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_ldl_factor_stub, apply_ldl_factor)
REGISTER_LANE_KERNEL(lanes_ldl_solve_stub, apply_ldl_solve)

} // namespace at::native
