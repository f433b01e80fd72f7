#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/LuSteps.h>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
constexpr bool prefetches_itself<LuWork<Plan<E>>> = true;

template <typename E>
C10_ALWAYS_INLINE void
factor_lu(Team<E> team, Matrix<E> A, real_t<E>* pivots, Pivoting pivoting) {
  factor_lu_in_lanes(A, pivots, pivoting, team.prefetcher());
}

template <typename E>
C10_ALWAYS_INLINE void solve_lu(
    Team<E>,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  solve_lu_in_lanes(LU, swaps, transpose, B);
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_lu_factor_stub, apply_lu_factor)
REGISTER_LANE_KERNEL(lanes_lu_stub, apply_lu)
REGISTER_LANE_KERNEL(lanes_lu_solve_stub, apply_lu_solve)
REGISTER_LANE_KERNEL(lanes_solve_stub, apply_solve)
REGISTER_LANE_KERNEL(lanes_inv_stub, apply_inv)
REGISTER_LANE_KERNEL(lanes_det_stub, apply_det)
REGISTER_LANE_KERNEL(lanes_slogdet_stub, apply_slogdet)

} // namespace at::native
