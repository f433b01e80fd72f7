#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/LuFixed.h>

#include <utility>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
constexpr bool prefetches_itself<LuWork<Plan<E>>> = true;

// The code that is made for one number of rows, up to as many as 16 registers
// hold. See LuFixed.h.
template <typename E>
struct FixedLuRoutines {
  using V = real_t<E>;
  static constexpr int kMostRows = is_complex_v<E> ? 8 : 16;

  void (*factor)(E*, int64_t, V*, Pivoting, Prefetcher<E>);
  void (*solve[2])(const E*, const V*, E*, int64_t);

  static const FixedLuRoutines& for_rows(int64_t rows) {
    return table(std::make_integer_sequence<int, kMostRows>{})[rows - 1];
  }

 private:
  template <int M>
  using Fixed = FixedLu<E, M, scratch_ld(M)>;

  template <int... I>
  static const FixedLuRoutines* table(std::integer_sequence<int, I...>) {
    static constexpr FixedLuRoutines kTable[] = {
        {&Fixed<I + 1>::template factor<Prefetcher<E>>,
         {&Fixed<I + 1>::template solve<false>,
          &Fixed<I + 1>::template solve<true>}}...};
    return kTable;
  }
};

template <typename E>
C10_ALWAYS_INLINE void
factor_lu(Team<E> team, Matrix<E> A, real_t<E>* pivots, Pivoting pivoting) {
  using Fixed = FixedLuRoutines<E>;
  if (A.rows <= Fixed::kMostRows && pivoting != Pivoting::None) {
    Fixed::for_rows(A.rows).factor(
        A.data, A.cols, pivots, pivoting, team.prefetcher());
  } else {
    lu_factor(A, pivots, pivoting, team.prefetcher());
  }
}

template <typename E>
C10_ALWAYS_INLINE void solve_lu(
    Team<E>,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  using Fixed = FixedLuRoutines<E>;
  if (LU.rows <= Fixed::kMostRows && !swaps.upwards) {
    Fixed::for_rows(LU.rows).solve[transpose](
        LU.data, swaps.pivots, B.data, B.cols);
  } else {
    lu_solve(LU, swaps, transpose, B);
  }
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
