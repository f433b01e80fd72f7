#pragma once

#include <ATen/native/BatchedOperands.h>

#include <limits>

// Note [Failures of eigh and svd]
// A matrix fails if an entry that the op reads is not finite, or if the
// iteration does not converge. Its info is then 1 and its results are NaN, on
// every route. The other matrices of the batch get their results as usual.

namespace at::native::batched {

// Runs an op whose own kernel raises on a failure, and fills `info` instead.
// `read` is its input with zeros for what it does not read. run(A, pick) calls
// it with pick(output) for each of its outputs.
template <typename F>
void isolate_failures(
    const Tensor& read,
    Operands outputs,
    const Tensor& info,
    const F& run) {
  const Tensor failed = read.isfinite().all(-1).all(-1).logical_not_();
  const auto by_matrix = [&](const Tensor& tensor) {
    DimVector sizes(failed.sizes());
    sizes.resize(tensor.dim(), 1);
    return failed.view(sizes);
  };
  const Tensor A = read.masked_fill(by_matrix(read), 0);
  try {
    run(A, [](const Tensor& output) { return output; });
  } catch (const c10::LinAlgError&) {
    for (const auto index : c10::irange(failed.numel())) {
      const auto pick = [&](Tensor tensor) {
        int64_t rest = index;
        for (int64_t d = failed.dim() - 1; d >= 0 && tensor.numel() > 0; --d) {
          tensor = tensor.select(d, rest % failed.size(d));
          rest /= failed.size(d);
        }
        return tensor;
      };
      try {
        run(pick(A), pick);
      } catch (const c10::LinAlgError&) {
        pick(failed).fill_(true);
      }
    }
  }
  for (const Tensor& output : outputs) {
    if (output.numel() > 0) {
      output.masked_fill_(
          by_matrix(output), std::numeric_limits<double>::quiet_NaN());
    }
  }
  info.copy_(failed);
}

} // namespace at::native::batched
