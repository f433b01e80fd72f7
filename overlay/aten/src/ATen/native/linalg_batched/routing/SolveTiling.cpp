#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/SolveTiling.h>

namespace at::native {

DEFINE_DISPATCH(tiled_solve_stub);

void batched::set_right_hand_sides(Problem& problem, int64_t count) {
  problem.right_hand_sides = count;
  if (problem.rows > kMaxTiledSolveSide) {
    return;
  }
  if (count <= kMaxSidesOneByOne && problem.rows > 32 &&
      !isComplexType(problem.dtype)) {
    problem.tiling = Tiling::BeatsLibrary;
    return;
  }
  const bool blas_wins = has_mkl_on_intel() && problem.rows > 8;
  // Lanes do as well on small matrices, if the batch fills them on two threads.
  const bool beats_lanes =
      problem.rows > 16 || count >= 512 || (count >= 64 && problem.batch < 32);
  problem.tiling = count < 16 || blas_wins ? Tiling::Slow
      : beats_lanes                        ? Tiling::BeatsLanes
                                           : Tiling::BeatsLibrary;
}

} // namespace at::native
