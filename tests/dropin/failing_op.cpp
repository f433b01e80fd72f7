// An op that doubles each matrix, and fails to converge on one that starts with
// a negative entry. No input makes LAPACK do that reliably.
#include <ATen/native/linalg_batched/spectral/Failures.h>
#include <torch/library.h>

namespace {

void doubled(const at::Tensor& A, const at::Tensor& X, const at::Tensor& info) {
  const at::Tensor unused = A.new_empty({0});
  at::native::batched::isolate_failures(
      A, {X, unused}, info, [&](const at::Tensor& finite, const auto& pick) {
        TORCH_CHECK(finite.isfinite().all().item<bool>());
        TORCH_CHECK(pick(unused).numel() == 0);
        TORCH_CHECK_LINALG(
            finite.select(-1, 0).select(-1, 0).min().item<double>() >= 0,
            "failed to converge");
        pick(X).copy_(finite.mul(2));
      });
}

} // namespace

TORCH_LIBRARY(failing_op, library) {
  library.def("doubled", doubled);
}
