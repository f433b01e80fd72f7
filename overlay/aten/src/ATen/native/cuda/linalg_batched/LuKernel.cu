// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/algorithms/LuFixed.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {

template <typename AnyTeam, typename E>
__device__ __forceinline__ void factor_lu(
    AnyTeam team,
    Matrix<E> matrix,
    real_t<E>* pivots,
    Pivoting pivoting) {
  team.factor(matrix, [&](auto workers, Matrix<E> A) {
    workers.steps(A.rows < A.cols ? A.rows : A.cols, [&](int k) {
      if (workers.leads()) {
        pivots[k] = detail::factor_column(
            A.column(k), A.rows, k, pivoting != Pivoting::None);
      }
      workers.sync();
      workers.share(0, A.cols, [&](int j) {
        const auto no_prefetch = [] {};
        if (j < k) {
          detail::swap_row<1>(A.column(j), A.ld, A.rows, k, k + 1, pivots[k]);
        } else if (j > k) {
          detail::eliminate<1>(A, pivots, k, k + 1, j, no_prefetch);
        }
      });
      workers.sync();
    });
  });
}

// One thread calls these two, for one column.

template <typename E>
__device__ __forceinline__ void solve_lu(
    Team,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> x) {
  lu_solve(LU, swaps, transpose, x);
}

template <int N = 1, typename E>
__device__ __forceinline__ void solve_lu(
    RegisterTeam team,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> x) {
  if constexpr (N <= kRegisterSide<E>) {
    if (LU.rows != N) {
      solve_lu<N + 1>(team, LU, swaps, transpose, x);
    } else if (transpose) {
      FixedLu<E, N, N>::template solve<true>(LU.data, swaps.pivots, x.data, 1);
    } else {
      FixedLu<E, N, N>::template solve<false>(LU.data, swaps.pivots, x.data, 1);
    }
  }
}

} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_lu_factor_stub, apply_lu_factor)
REGISTER_GPU_LANE_KERNEL(lanes_lu_stub, apply_lu)
REGISTER_GPU_LANE_KERNEL(lanes_lu_solve_stub, apply_lu_solve)
REGISTER_GPU_LANE_KERNEL(lanes_solve_stub, apply_solve)
REGISTER_GPU_LANE_KERNEL(lanes_inv_stub, apply_inv)
REGISTER_GPU_LANE_KERNEL(lanes_det_stub, apply_det)
REGISTER_GPU_LANE_KERNEL(lanes_slogdet_stub, apply_slogdet)

} // namespace at::native
