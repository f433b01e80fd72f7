#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/qr/TallQr.h>

#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>
#include <ATen/native/linalg_batched/routing/CostModel.h>

#include <algorithm>

namespace at::native {

DEFINE_DISPATCH(tall_qr_stub);
DEFINE_DISPATCH(tall_product_stub);

namespace batched {

bool is_tall_or_wide(int64_t rows, int64_t cols) {
  // Each step passes over the whole matrix, which therefore has to stay in the
  // cache.
  constexpr int64_t kMostEntries = 128 * 1024;
  const auto [shorter, longer] = std::minmax(rows, cols);
  return shorter <= kMaxTallColumns && longer >= 2 * shorter &&
      rows * cols <= kMostEntries;
}

Tiling tall_tiling(const Problem& problem) {
  if (!is_tall_or_wide(problem.rows, problem.cols) ||
      problem.right_hand_sides > kMaxTallColumns) {
    return Tiling::Unable;
  }
  const auto [shorter, longer] = std::minmax(problem.rows, problem.cols);
  const bool is_tall = problem.rows > problem.cols,
             is_complex = isComplexType(problem.dtype);
  // MKL's code for Intel's processors is as fast on a tall complex matrix.
  if (longer <= kMaxLaneSize || (problem.batch == 1 && longer < 8 * shorter) ||
      (is_tall && is_complex && has_mkl_on_intel())) {
    return Tiling::Slow;
  }
  // Lanes are faster until a group of such matrices leaves the cache.
  return is_tall && !is_complex && longer * shorter > 3072
      ? Tiling::BeatsLanes
      : Tiling::BeatsLibrary;
}

bool has_middle_sides(int64_t rows, int64_t cols) {
  return std::min(rows, cols) > kMaxTallColumns &&
      std::max(rows, cols) <= kMaxTiledSide;
}

Tiling reflector_tiling(const Problem& problem) {
  if (!has_middle_sides(problem.rows, problem.cols)) {
    return tall_tiling(problem);
  }
  if (isComplexType(problem.dtype) && has_mkl_on_intel()) {
    return Tiling::Slow;
  }
  // A group of lanes takes as long as one matrix in tiles for every seven rows.
  return 7 * problem.batch < std::min(problem.rows, problem.cols)
      ? Tiling::BeatsLanes
      : Tiling::BeatsLibrary;
}

} // namespace batched
} // namespace at::native
