#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Exponential.h>

#include <ATen/native/linalg_batched/hooks/Backward.h>
#include <ATen/native/linalg_batched/kernels/Exponential.h>

namespace at::native {

DEFINE_DISPATCH(lanes_matrix_exp_stub);

namespace batched {
namespace {

void describe_exponential(Op& op) {
  op.passes = 10;
  // The op's own kernel is a hundred small calls, so lanes start far ahead.
  op.lane_cost = {0.3, 0.5, /*fewest=*/1, /*growth=*/2};
  // The slabs of larger matrices leave the second cache.
  op.longest_side = 32;
  op.gpu_side = 8;
  op.fallback = Fallback::OwnKernel;
}

const Op& kMatrixExp = declare("matrix_exp", describe_exponential);
const Op& kMatrixExpBackward = declare("matrix_exp_backward", [](Op& op) {
  describe_exponential(op);
  op.least_batch = fewest_unlike_formula;
});
const Deferred kDeferredMatrixExp(
    kMatrixExpBackward,
    try_matrix_exp_differential);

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

std::optional<Tensor> try_matrix_exp_differential(
    const Tensor& A,
    const Tensor& direction,
    bool adjoint) {
  if (!direction.defined() ||
      !backward_takes_lanes(kMatrixExpBackward, A, {direction})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredMatrixExp({A}, A, direction, adjoint);
  }
  BackwardCall call(A);
  Tensor result;
  const MatrixBatch along = call.read(direction);
  lanes_matrix_exp_stub(
      A.device().type(),
      call.read(A).transposed(adjoint),
      /*conjugated=*/adjoint,
      &along,
      call.write(result, sides_of(A)));
  return result;
}

} // namespace batched
} // namespace at::native
