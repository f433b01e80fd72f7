#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Svd.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_svd_stub, apply_svd)

} // namespace at::native
