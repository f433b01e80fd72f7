#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/CholeskyUpdate.h>

namespace at::native {

DEFINE_DISPATCH(lanes_cholesky_update_stub);

namespace batched {
namespace {

const Function kCholeskyUpdate(
    "cholesky_update(Tensor L, Tensor V, bool downdate) -> Tensor",
    "nn,nk->nn",
    {"The downdated matrix is not positive definite."},
    [](Op& op) {
      op.lane_cost = {1.5, 1.5, /*fewest=*/3, /*growth=*/0};
      op.gpu.side = 32;
    },
    [](const FunctionCall& call) {
      RUN_KERNEL(
          call,
          lanes_cholesky_update_stub,
          apply_cholesky_update,
          call.in(0),
          call.in(1),
          call.options[0].toBool(),
          call.out(0),
          call.status());
    });

} // namespace
} // namespace batched
} // namespace at::native
