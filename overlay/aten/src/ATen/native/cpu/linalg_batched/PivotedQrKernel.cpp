#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/PivotedQr.h>

namespace at::native {

REGISTER_LANE_KERNEL(lanes_pivoted_qr_stub, apply_pivoted_qr)

} // namespace at::native
