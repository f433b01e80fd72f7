#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/ExponentialGradients.h>

#include <ATen/native/linalg_batched/hooks/Backward.h>
#include <ATen/native/linalg_batched/hooks/Exponential.h>
#include <ATen/native/linalg_batched/kernels/Exponential.h>

namespace at::native::batched {
namespace {

const Op& kMatrixExpBackward = declare("matrix_exp_backward", [](Op& op) {
  describe_exponential(op);
  op.least_batch = fewest_unlike_formula;
});
const Deferred kDeferredMatrixExp(
    kMatrixExpBackward,
    try_matrix_exp_differential);

} // namespace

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

} // namespace at::native::batched
