#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Eig.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_eig_stub, apply_eig)

} // namespace at::native
