// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/CholeskyUpdate.h>
#include <ATen/native/linalg_batched/kernels/GeneralizedEigh.h>
#include <ATen/native/linalg_batched/kernels/NearestRotation.h>
#include <ATen/native/linalg_batched/kernels/PivotedQr.h>
#include <ATen/native/linalg_batched/kernels/TridiagonalSolve.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_cholesky_update_stub, apply_cholesky_update)
REGISTER_GPU_LANE_KERNEL(lanes_generalized_eigh_stub, apply_generalized_eigh)
REGISTER_GPU_LANE_KERNEL(lanes_nearest_rotation_stub, apply_nearest_rotation)
REGISTER_GPU_LANE_KERNEL(lanes_pivoted_qr_stub, apply_pivoted_qr)
REGISTER_GPU_LANE_KERNEL(lanes_solve_tridiagonal_stub, apply_solve_tridiagonal)

} // namespace at::native
