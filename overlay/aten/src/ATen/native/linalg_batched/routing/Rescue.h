#pragma once

#include <ATen/native/linalg_batched/routing/Problem.h>

// Note [Rescuing a matrix]
// A lane that does not converge, or that meets a case which LAPACKs decide in
// their own ways, says so in its info. On the CPU that one matrix then goes to
// LAPACK, and is counted under the route "rescued".

namespace at::native::batched {

// Whether `info` is known to report no failure. _linalg_check_errors asks this
// first, because its own scan takes longer than factoring a small matrix.
inline bool all_succeeded(const Tensor& info) {
  return is_plain_cpu(info) && info.scalar_type() == kInt &&
      info.is_contiguous() && !switched_off() && !has_nonzero(info);
}

// Selects one element of a batch from any of an op's tensors.
struct BatchElement {
  IntArrayRef shape;
  int64_t index;

  Tensor operator()(Tensor tensor) const {
    int64_t rest = index;
    auto d = static_cast<int64_t>(shape.size());
    // An output that is not asked for is empty, and stays so.
    while (--d >= 0 && tensor.numel() > 0) {
      tensor = tensor.select(d, rest % shape[d]);
      rest /= shape[d];
    }
    return tensor;
  }
};

// Asks needs_rescue(index, info) about each matrix whose info is not zero.
// Where the answer is yes, it resets that info to zero and calls redo(element).
template <typename NeedsRescue, typename Redo>
void rescue(
    Problem problem,
    const Tensor& info,
    const NeedsRescue& needs_rescue,
    const Redo& redo) {
  if (problem.on_gpu || all_succeeded(info)) {
    return;
  }
  const MatrixBatch statuses = output(info, 0, info.sizes());
  problem.batch = 1;
  for (const auto index : c10::irange(statuses.count)) {
    int& status = *statuses.matrix<int>(index);
    if (status != 0 && needs_rescue(index, status)) {
      record_route(problem, Route::Rescued, "its lane left it to LAPACK");
      status = 0;
      const StockGuard stock;
      redo(BatchElement{info.sizes(), index});
    }
  }
}

} // namespace at::native::batched
