#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/SolverGradients.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/LuSteps.h>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
C10_ALWAYS_INLINE void solve_by_saved_lu(
    Team<E>,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  solve_lu_in_lanes(LU, swaps, transpose, B);
}

template <typename E, typename V>
C10_ALWAYS_INLINE void weighted_inverse(
    Team<E> team,
    Matrix<E> LU,
    const V* pivots,
    E weight,
    Matrix<E> X,
    V* order) {
  if (LU.rows <= kMostFixedRows<E>) {
    fixed_lu_invert<E>(
        LU.rows, std::make_integer_sequence<int, kMostFixedRows<E>>{})(
        LU.data, pivots, weight, X.data, order);
  } else {
    batched::weighted_inverse<Team<E>, E, V>(
        team, LU, pivots, weight, X, order);
  }
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_system_backward_stub, apply_system_backward)
REGISTER_LANE_KERNEL(lanes_inv_backward_stub, apply_inv_backward)
REGISTER_LANE_KERNEL(lanes_det_backward_stub, apply_det_backward)
REGISTER_LANE_KERNEL(lanes_log_det_backward_stub, apply_log_det_backward)
REGISTER_LANE_KERNEL(lanes_cholesky_backward_stub, apply_cholesky_backward)
REGISTER_LANE_KERNEL(lanes_lu_factor_backward_stub, apply_lu_factor_backward)

} // namespace at::native
