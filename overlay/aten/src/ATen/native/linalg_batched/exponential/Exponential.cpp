#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/exponential/Exponential.h>

#include <ATen/native/linalg_batched/kernels/Exponential.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>
#include <ATen/native/linalg_batched/lapack/LargeExponential.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

namespace at::native {

DEFINE_DISPATCH(lanes_matrix_exp_stub);
DEFINE_DISPATCH(padded_product_stub);

namespace batched {

void describe_exponential(Op& op) {
  op.passes = 10;
  // The op's own kernel is a hundred small calls, so lanes start far ahead.
  op.lane_cost = {0.3, 0.5, /*fewest=*/1, /*growth=*/2};
  // The slabs of larger matrices leave the second cache.
  op.longest_side = 32;
  op.gpu.side = 8;
  op.fallback = Fallback::OwnKernel;
}

namespace {

const Op& kMatrixExp = declare("matrix_exp", [](Op& op) {
  describe_exponential(op);
  op.fallback = Fallback::Lapack;
});

Tiling exponential_tiling(const Problem& problem) {
  if (!AT_BUILD_WITH_LAPACK() || problem.rows > kMaxTiledSide) {
    return Tiling::Unable;
  }
  // BLAS has threads of its own for the products of a few larger matrices.
  const bool has_threads = problem.rows > 64 && problem.batch < 4;
  // Only MKL on a processor that is not Intel's is slow on such products.
  if (!AT_MKL_ENABLED() || has_mkl_on_intel() || has_threads) {
    return Tiling::Slow;
  }
  // A group of lanes takes as long as one matrix in tiles for every 64 entries.
  return problem.rows > 16 && 64 * problem.batch < problem.rows * problem.cols
      ? Tiling::BeatsLanes
      : Tiling::BeatsLibrary;
}

} // namespace

std::optional<Tensor> try_matrix_exp(const Tensor& A) {
  // The op's own kernel gives one number to exp.
  if (!is_system(A, A, /*left=*/true) || A.size(-1) < 2) {
    return std::nullopt;
  }
  if (A.is_cpu() && (A.dtype() == kHalf || A.dtype() == kBFloat16) &&
      policy() != Policy::Stock) {
    const auto wide = try_matrix_exp(A.to(kFloat));
    return wide ? std::optional(wide->to(A.scalar_type())) : std::nullopt;
  }
  Problem problem = problem_of(kMatrixExp, {A}, {});
  problem.tiling = exponential_tiling(problem);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return std::nullopt;
  }
  const IntArrayRef shape = batch_shape(A);
  Tensor result = empty_beside(A, A.sizes(), A.scalar_type());
  const MatrixBatch from = input(A, 2, shape), to = output(result, 2, shape);
  if (route == Route::Lanes) {
    lanes_matrix_exp_stub(
        A.device().type(), from, /*conjugated=*/false, nullptr, to);
  } else {
#if AT_BUILD_WITH_LAPACK()
    // The transposes are column-major, and exp commutes with transposing.
    exponential_one_by_one(
        from.transposed(),
        to.transposed(),
        flops(problem),
        /*in_tiles=*/route == Route::Tiled);
#endif
  }
  return result;
}

} // namespace batched
} // namespace at::native
