#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/NearestRotation.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_nearest_rotation_stub, apply_nearest_rotation)

} // namespace at::native
