// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Cholesky.h>
#include <ATen/native/linalg_batched/kernels/Triangular.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {

// Stops at the first pivot that is not positive.
template <typename AnyTeam, typename E>
__device__ __forceinline__ void
team_cholesky(AnyTeam team, Matrix<E> A, real_t<E>& info) {
  using V = real_t<E>;
  V status(0);
  team.steps(A.rows, [&](int k) {
    const mask_t<E> alive = status == V(0);
    team.share(k, A.rows, [&](int i) {
      E sum = A(i, k);
      for (int p = 0; p < k; ++p) {
        sum = fnmadd(A(i, p), conj(A(k, p)), sum);
      }
      A(i, k) = select(alive, sum, A(i, k));
    });
    team.sync();
    const E pivot = A(k, k);
    status = select(alive & !(real_part(pivot) > V(0)), V(k + 1), status);
    team.sync();
    team.share(k, A.rows, [&](int i) {
      E column[2] = {pivot, A(i, k)};
      cholesky(Matrix<E>{column, 2, 1, 2});
      const E entry = select(mask_t<E>{i == k}, column[0], column[1]);
      A(i, k) = select(alive, entry, A(i, k));
    });
    team.sync();
  });
  if (team.leads()) {
    info = status;
  }
}

template <typename AnyTeam, typename E>
__device__ __forceinline__ void
factor_cholesky(AnyTeam team, Matrix<E> A, real_t<E>& info) {
  team.factor(A, [&](auto workers, Matrix<E> matrix) {
    team_cholesky(workers, matrix, info);
  });
}

} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_cholesky_stub, apply_cholesky)
REGISTER_GPU_LANE_KERNEL(lanes_cholesky_solve_stub, apply_cholesky_solve)
REGISTER_GPU_LANE_KERNEL(lanes_cholesky_inverse_stub, apply_cholesky_inverse)
REGISTER_GPU_LANE_KERNEL(lanes_solve_triangular_stub, apply_solve_triangular)

} // namespace at::native
