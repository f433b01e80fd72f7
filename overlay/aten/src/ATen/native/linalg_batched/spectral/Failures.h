#pragma once

#include <ATen/native/linalg_batched/routing/Rescue.h>

#include <limits>

// Note [Failures of eigh and svd]
// A matrix fails if an entry that the op reads is not finite, or if the
// iteration does not converge. Its info is then 1 and its results are NaN, on
// every route. The other matrices of the batch get their results as usual.

namespace at::native::batched {

// What the declarations of eigh and svd have in common.
inline void describe_iterative_op(Op& op, LaneCost cost, GpuReach reach) {
  op.passes = 10;
  op.goes_by_area = true;
  op.lane_cost = cost;
  op.gpu = reach;
}

// Whether a kernel of ours, and not LAPACK, does the iterating.
inline bool is_kernel(Route route) {
  return route == Route::Lanes || route == Route::Tiled;
}

// Gives a matrix the results of one that failed.
inline void
mark_failed(const BatchElement& pick, Operands outputs, const Tensor& info) {
  for (const Tensor& output : outputs) {
    pick(output).fill_(std::numeric_limits<double>::quiet_NaN());
  }
  pick(info).fill_(1);
}

// Gives LAPACK the finite matrices whose lanes failed: see Note [Rescuing a
// matrix]. run(pick) has to call LAPACK on one matrix, which
// pick(tensor) selects from each of the op's tensors.
template <typename IsFinite, typename F>
void rescue_unconverged(
    const Problem& problem,
    Operands outputs,
    const Tensor& info,
    const IsFinite& is_finite,
    const F& run) {
  rescue(
      problem,
      info,
      [&](int64_t index, int) { return is_finite(index); },
      [&](const BatchElement& pick) {
        try {
          run(pick);
        } catch (const c10::LinAlgError&) {
          mark_failed(pick, outputs, info);
        }
      });
}

// Runs an op whose own kernel raises on a failure, and fills `info` instead.
// `read` is the op's input, with zeros in the entries that the op does not
// read. run(A, pick) has to call the op on A, with pick(output) for each
// output.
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
      const BatchElement pick{failed.sizes(), index};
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
