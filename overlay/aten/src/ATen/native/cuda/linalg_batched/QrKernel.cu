// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/kernels/Qr.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {

template <typename AnyTeam, typename E>
__device__ __forceinline__ void
factor_qr(AnyTeam team, Matrix<E> matrix, E* tau) {
  team.factor(matrix, [&](auto workers, Matrix<E> A) {
    workers.steps(A.rows < A.cols ? A.rows : A.cols, [&](int k) {
      if (workers.leads()) {
        tau[k] = make_reflector(&A(k, k), A.rows - k);
      }
      workers.sync();
      workers.share(k + 1, A.cols, [&](int j) {
        detail::reflect<1>(&A(k, k), A.rows - k, conj(tau[k]), &A(k, j), 1, 0);
      });
      workers.sync();
    });
  });
}

// Each column of Q is made on its own, from a column of the identity.
template <typename E>
__device__ __forceinline__ void multiply_reflectors(
    Team team,
    Matrix<E> H,
    const E* tau,
    int count,
    Matrix<E> Q) {
  using V = real_t<E>;
  team.columns(Q, [&](int j, Matrix<E> q) {
    assign(q, [&](Index i, Index) { return E(V(i == j)); });
    apply_q(H, tau, j < count ? j + 1 : count, /*adjoint=*/false, q);
  });
}

} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_qr_stub, apply_qr)
REGISTER_GPU_LANE_KERNEL(lanes_geqrf_stub, apply_geqrf)
REGISTER_GPU_LANE_KERNEL(
    lanes_householder_product_stub,
    apply_householder_product)
REGISTER_GPU_LANE_KERNEL(lanes_ormqr_stub, apply_ormqr)

} // namespace at::native
