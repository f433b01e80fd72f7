#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Exponential.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_matrix_exp_stub, apply_matrix_exp)

} // namespace at::native
