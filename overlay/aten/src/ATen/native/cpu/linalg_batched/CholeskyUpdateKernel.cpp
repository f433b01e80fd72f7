#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/CholeskyUpdate.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_cholesky_update_stub, apply_cholesky_update)

} // namespace at::native
