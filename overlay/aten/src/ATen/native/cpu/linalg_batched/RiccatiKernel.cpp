#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Riccati.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_discrete_riccati_stub, apply_discrete_riccati)

} // namespace at::native
