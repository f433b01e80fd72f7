#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TridiagonalSolve.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_solve_tridiagonal_stub, apply_solve_tridiagonal)

} // namespace at::native
