// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Logarithm.h>
#include <ATen/native/linalg_batched/kernels/Schur.h>
#include <ATen/native/linalg_batched/kernels/Sylvester.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

// These kernels share one file, so that the iteration is compiled once.

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_schur_stub, apply_schur)
REGISTER_GPU_LANE_KERNEL(lanes_sylvester_stub, apply_sylvester)
REGISTER_GPU_LANE_KERNEL(lanes_discrete_lyapunov_stub, apply_discrete_lyapunov)
REGISTER_GPU_LANE_KERNEL(lanes_matrix_sqrt_stub, apply_matrix_sqrt)
REGISTER_GPU_LANE_KERNEL(lanes_matrix_log_stub, apply_matrix_log)

} // namespace at::native
