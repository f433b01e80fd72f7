// See Note [Functions that ATen lacks].
#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/Riccati.h>
#include <ATen/native/linalg_batched/lapack/LargeSchur.h>

namespace at::native {

DEFINE_DISPATCH(lanes_discrete_riccati_stub);

namespace batched {
namespace {

const Function kDiscreteRiccati(
    "solve_discrete_are(Tensor A, Tensor B, Tensor Q, Tensor R, "
    "float rtol=0) -> Tensor",
    "nn,nm,nn,mm->nn",
    {"The input is not finite.",
     "The result overflows, or a step towards it.",
     "No stabilising solution was found. Either (A, B) cannot be stabilised, "
     "or the cost leaves a mode on the unit circle or an input undetermined."},
    [](Op& op) {
      op.passes = 60;
      op.lane_cost = {1.5, 1.4};
      op.gpu = {12, 0, 256};
      // The complex kernel finds no solution beyond 3 states, if nvcc 13 builds
      // it.
      op.gpu.takes_complex = false;
    },
    [](const FunctionCall& call) {
      // The equation squares the condition of a system that is barely
      // stabilisable, which leaves single precision no digits.
      TORCH_CHECK(
          toRealValueType(call.problem.dtype) == kDouble,
          "solve_discrete_are: expected tensors in double precision, got ",
          call.problem.dtype);
      RUN_KERNEL(
          call,
          lanes_discrete_riccati_stub,
          apply_discrete_riccati,
          call.in(0),
          call.in(1),
          call.in(2),
          call.in(3),
          call.out(0),
          call.status(),
          call.options[0].toDouble());
    });

} // namespace
} // namespace batched
} // namespace at::native
