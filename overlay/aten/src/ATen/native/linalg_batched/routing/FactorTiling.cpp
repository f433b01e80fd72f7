#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/FactorTiling.h>

namespace at::native {

DEFINE_DISPATCH(tiled_lu_stub);
DEFINE_DISPATCH(tiled_cholesky_stub);
DEFINE_DISPATCH(tiled_cholesky_inverse_stub);

namespace batched {

Tiling factor_tiling(const Problem& problem) {
  const int64_t side = problem.rows;
  if (side != problem.cols || side > kMaxTiledSide ||
      isComplexType(problem.dtype)) {
    return Tiling::Unable;
  }
  return side > 32 ? Tiling::BeatsLibrary : Tiling::Slow;
}

} // namespace batched
} // namespace at::native
