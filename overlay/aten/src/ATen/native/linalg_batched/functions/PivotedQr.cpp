#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/PivotedQr.h>

namespace at::native {

DEFINE_DISPATCH(lanes_pivoted_qr_stub);

namespace batched {
namespace {

void pivoted_qr(const FunctionCall& call) {
  const Tensor &A = call.inputs[0], &order = call.outputs[2];
  // The kernel counts columns in its own floating point type.
  const ScalarType real = toRealValueType(A.scalar_type());
  TORCH_CHECK(
      real == kDouble || A.size(-1) <= 1 << 24,
      "pivoted_qr: a matrix of over 2^24 columns needs double precision");
  const Tensor numbers = empty_beside(A, order.sizes(), real);
  RUN_KERNEL(
      call,
      lanes_pivoted_qr_stub,
      apply_pivoted_qr,
      call.in(0),
      call.out(0),
      call.out(1),
      output(numbers, 1, call.info.sizes()));
  order.copy_(numbers);
}

const Function kPivotedQr(
    "pivoted_qr(Tensor A) -> (Tensor Q, Tensor R, Tensor order)",
    "mn->mr,rn,n:long",
    /*causes=*/{},
    [](Op& op) {
      op.goes_by_area = true;
      op.lane_cost = {1.4, 1.4, /*fewest=*/2, /*growth=*/0};
      op.gpu = {32, 8, 8};
    },
    pivoted_qr);

} // namespace
} // namespace batched
} // namespace at::native
