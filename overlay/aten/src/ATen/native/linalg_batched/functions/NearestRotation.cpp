#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/NearestRotation.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_slogdet.h>
#include <ATen/ops/linalg_svd.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_nearest_rotation_stub);

namespace batched {
namespace {

// This takes large matrices, and those on which the kernel has failed.
void nearest_rotation_by_ops(const FunctionCall& call) {
  const Tensor& A = call.inputs[0];
  call.info.copy_(A.isfinite().flatten(-2).all(-1).logical_not());
  if (call.has_failed()) {
    return;
  }
  const auto [U, S, Vh] = at::linalg_svd(A);
  const Tensor sign = std::get<0>(at::linalg_slogdet(U.matmul(Vh)));
  U.select(-1, -1).mul_(sign.unsqueeze(-1));
  S.select(-1, -1).mul_(sign);
  call.outputs[0].copy_(U.matmul(Vh));
  call.outputs[1].copy_(S);
  call.outputs[2].copy_(Vh.mT());
}

// The derivative needs the last two results, which are the spectrum of R^T A.
const Function kNearestRotation(
    "nearest_rotation(Tensor A) -> (Tensor R, Tensor values, Tensor vectors)",
    "nn->nn,n,nn",
    {"The matrix is not finite."},
    [](Op& op) {
      op.lane_cost = {1.1, 1.1, /*fewest=*/2};
      op.gpu = {32, 2, 64};
    },
    [](const FunctionCall& call) {
      TORCH_CHECK(
          !call.inputs[0].is_complex(),
          "nearest_rotation: expected a real matrix, got a complex one. The "
          "nearest unitary matrix is the first factor of polar.");
      if (call.suits_kernel()) {
        RUN_KERNEL(
            call,
            lanes_nearest_rotation_stub,
            apply_nearest_rotation,
            call.in(0),
            call.out(0),
            call.out(1),
            call.out(2),
            call.status(),
            sweep_limit());
      }
      if (!call.suits_kernel() || call.has_failed()) {
        nearest_rotation_by_ops(call);
      }
    });

} // namespace
} // namespace batched
} // namespace at::native
