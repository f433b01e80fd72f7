#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Cholesky.h>

#if AT_BATCHED_LANES_ENABLED()

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
void factor_cholesky(Team<E>, Matrix<E> A, real_t<E>& info) {
  info = cholesky(A);
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_cholesky_stub, apply_cholesky)
REGISTER_LANE_KERNEL(lanes_cholesky_solve_stub, apply_cholesky_solve)
REGISTER_LANE_KERNEL(lanes_cholesky_inverse_stub, apply_cholesky_inverse)

} // namespace at::native
