#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Triangular.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_solve_triangular_stub, apply_solve_triangular)

} // namespace at::native
