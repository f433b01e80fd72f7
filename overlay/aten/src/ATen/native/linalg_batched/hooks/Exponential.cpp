#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Exponential.h>

#include <ATen/native/linalg_batched/kernels/Exponential.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

namespace at::native {

DEFINE_DISPATCH(lanes_matrix_exp_stub);

namespace batched {

void describe_exponential(Op& op) {
  op.passes = 10;
  // The op's own kernel is a hundred small calls, so lanes start far ahead.
  op.lane_cost = {0.3, 0.5, /*fewest=*/1, /*growth=*/2};
  // The slabs of larger matrices leave the second cache.
  op.longest_side = 32;
  op.gpu_side = 8;
  op.fallback = Fallback::OwnKernel;
}

namespace {

const Op& kMatrixExp = declare("matrix_exp", describe_exponential);

} // namespace

std::optional<Tensor> try_matrix_exp(const Tensor& A) {
  // The op's own kernel gives one number to exp.
  if (!is_system(A, A, /*left=*/true) || A.size(-1) < 2 ||
      choose_route(problem_of(kMatrixExp, {A}, {})) != Route::Lanes) {
    return std::nullopt;
  }
  const IntArrayRef shape = batch_shape(A);
  Tensor result = empty_beside(A, A.sizes(), A.scalar_type());
  lanes_matrix_exp_stub(
      A.device().type(),
      input(A, 2, shape),
      /*conjugated=*/false,
      nullptr,
      output(result, 2, shape));
  return result;
}

} // namespace batched
} // namespace at::native
