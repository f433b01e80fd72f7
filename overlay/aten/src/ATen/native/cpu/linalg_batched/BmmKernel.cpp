#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Bmm.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_bmm_stub, apply_bmm)

} // namespace at::native
