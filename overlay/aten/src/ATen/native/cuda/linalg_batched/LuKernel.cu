// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/algorithms/LuFixed.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {

// Registers cannot be indexed, so this swaps by selecting, as SIMD lanes do.
template <int N, typename E>
__device__ __forceinline__ void
lu_steps(Alone<N> thread, Matrix<E> A, real_t<E>* pivots, bool pivot) {
  thread.steps(N, [&](int k) {
    pivots[k] = detail::factor_column(A.column(k), N, k, pivot);
    thread.share(0, N, [&](int j) {
      const auto no_prefetch = [] {};
      if (j < k) {
        detail::swap_row<1>(A.column(j), N, N, k, k + 1, pivots[k]);
      } else if (j > k) {
        detail::eliminate<1>(A, pivots, k, k + 1, j, no_prefetch);
      }
    });
  });
}

// Step k finishes column k of L and row k of U. An entry takes all its updates
// at once, in the usual order, so the inner loop only reads shared memory.
template <typename AnyTeam, typename E>
__device__ __forceinline__ void
lu_steps(AnyTeam team, Matrix<E> A, real_t<E>* pivots, bool pivot) {
  using V = real_t<E>;
  team.steps(A.rows < A.cols ? A.rows : A.cols, [&](int k) {
    const auto update = [&](int i, int j) {
      E x = A(i, j);
      for (int p = 0; p < k; ++p) {
        // See Note [Exact cancellation].
        x = x - rounded_product(A(i, p), A(p, j));
      }
      A(i, j) = x;
    };
    team.share(k, A.rows, [&](int i) { update(i, k); });
    team.sync();
    if (team.leads()) {
      V row(k + 1);
      PivotSearch<E> search(A(k, k), row);
      for (int i = k + 1; pivot && i < A.rows; ++i) {
        row = row + V(1);
        search.consider(A(i, k), row);
      }
      pivots[k] = search.row;
    }
    team.sync();
    team.share(0, A.cols, [&](int j) {
      const int row = static_cast<int>(pivots[k]) - 1;
      swap_entries(mask_t<E>{true}, A(k, j), A(row, j));
    });
    team.sync();
    team.share(k + 1, A.rows, [&](int i) {
      // A zero column stays zero.
      const E x = A(i, k), top = A(k, k);
      A(i, k) =
          select(abs1(x) + abs1(top) == V(0), x, Divisor<E>(top).divide(x));
    });
    team.share(k + 1, A.cols, [&](int j) { update(k, j); });
    team.sync();
  });
}

template <typename AnyTeam, typename E>
__device__ __forceinline__ void factor_lu(
    AnyTeam team,
    Matrix<E> matrix,
    real_t<E>* pivots,
    Pivoting pivoting) {
  team.factor(matrix, [&](auto workers, Matrix<E> A) {
    lu_steps(workers, A, pivots, pivoting != Pivoting::None);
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

template <int N, int Most, typename E>
__device__ __forceinline__ void solve_lu(
    RegisterTeam<N, Most>,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> x) {
  if constexpr (N <= Most) {
    if (LU.rows != N) {
      solve_lu(RegisterTeam<N + 1, Most>{}, LU, swaps, transpose, x);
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
