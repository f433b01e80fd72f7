#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/GeneralizedEigh.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_generalized_eigh_stub, apply_generalized_eigh)

} // namespace at::native
