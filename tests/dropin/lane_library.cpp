// Solves a batch of systems with the lane library alone, as generated code
// does.
#include <ATen/native/cpu/linalg_batched/LuSteps.h>
#include <ATen/native/cpu/linalg_batched/Moves.h>

using namespace at::native::batched;

// B := inv(A) B, for contiguous 3x3 matrices and columns.
extern "C" void solve(double* A, double* B, int64_t count) {
  using V = Simd<double>;
  constexpr int64_t n = 3, ld = scratch_ld(n);
  const Transfer<V> matrices(
      {A, c10::kDouble, {count, n, n}, {n * n, n, 1}, 2, {count}}),
      sides({B, c10::kDouble, {count, n}, {n, 1}, 1, {count}});
  for (int64_t first = 0; first < count; first += V::kLanes) {
    const Group group{first, std::min<int64_t>(V::kLanes, count - first)};
    V LU[ld * n], pivots[n], x[ld];
    matrices.load(group, LU);
    sides.load(group, x);
    factor_lu_in_lanes<V>(
        {LU, n, n, ld}, pivots, Pivoting::ForLU, [](auto...) {});
    solve_lu_in_lanes<V>({LU, n, n, ld}, {pivots, n}, false, {x, n, 1, ld});
    sides.store(group, x);
  }
}
