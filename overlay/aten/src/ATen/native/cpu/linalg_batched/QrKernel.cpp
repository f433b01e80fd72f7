#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Qr.h>

#if AT_BATCHED_LANES_ENABLED()

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
void factor_qr(Team<E>, Matrix<E> A, E* tau) {
  qr_factor(A, tau);
}

template <typename E>
void multiply_reflectors(
    Team<E>,
    Matrix<E> H,
    const E* tau,
    int64_t count,
    Matrix<E> Q) {
  form_q(H, tau, count, Q);
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_qr_stub, apply_qr)
REGISTER_LANE_KERNEL(lanes_geqrf_stub, apply_geqrf)
REGISTER_LANE_KERNEL(lanes_householder_product_stub, apply_householder_product)
REGISTER_LANE_KERNEL(lanes_ormqr_stub, apply_ormqr)

} // namespace at::native
