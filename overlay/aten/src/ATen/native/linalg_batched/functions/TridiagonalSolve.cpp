#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/TridiagonalSolve.h>

namespace at::native {

DEFINE_DISPATCH(lanes_solve_tridiagonal_stub);

namespace batched {
namespace {

const Function kSolveTridiagonal(
    "solve_tridiagonal(Tensor lower, Tensor diagonal, Tensor upper, Tensor B) "
    "-> Tensor",
    "s,n,s,nk->nk",
    {"The matrix is singular."},
    [](Op& op) {
      op.goes_by_area = true;
      op.lane_cost = {1.5, 1.5, /*fewest=*/3, /*growth=*/0};
      op.gpu.side = 2048;
      op.gpu.square_bytes = 7680;
      op.gpu.is_thin = true;
    },
    [](const FunctionCall& call) {
      RUN_KERNEL(
          call,
          lanes_solve_tridiagonal_stub,
          apply_solve_tridiagonal,
          call.in(0),
          call.in(1),
          call.in(2),
          call.in(3),
          call.out(0),
          call.status());
    });

} // namespace
} // namespace batched
} // namespace at::native
