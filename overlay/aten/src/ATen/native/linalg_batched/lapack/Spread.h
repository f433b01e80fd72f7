#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

namespace at::native::batched {

// One thread's share of a batch: a range along one of its dimensions.
struct Share {
  // Counted from the batch's last dimension, which is 1.
  int64_t dim;
  int64_t begin, end;

  // Returns this share of a tensor. `rank` is 2 if the tensor holds matrices, 1
  // for columns and 0 for numbers.
  Tensor operator()(const Tensor& tensor, int rank = 2) const {
    const int64_t own = tensor.dim() - rank - dim;
    if (tensor.numel() == 0) {
      return tensor.new_empty({0}); // An output that is not asked for.
    }
    return own < 0 || tensor.size(own) == 1
        ? tensor
        : tensor.narrow(own, begin, end - begin);
  }
};

// The LAPACK route of an op whose own kernel loops over LAPACK: threads call
// run(share), which calls that kernel. If a matrix fails, this returns false,
// and the kernel then runs on the whole batch, to name that matrix.
template <typename F>
bool spread(const Problem& problem, IntArrayRef shape, const F& run) {
  // Shares stay dense if the batch is cut along its outermost dimension, so the
  // first dimension that is long enough for all threads is cut.
  const auto* size = std::find_if(shape.begin(), shape.end(), [](int64_t n) {
    return n >= 4 * at::get_num_threads();
  });
  if (size == shape.end()) {
    size = std::max_element(shape.begin(), shape.end());
  }
  try {
    for_each_range(
        *size,
        flops(problem) * problem.batch / *size,
        [&](int64_t begin, int64_t end) {
          const AutoDispatchBelowADInplaceOrView below_autograd;
          const StockGuard stock;
          run(Share{shape.end() - size, begin, end});
        },
        own_threads(problem));
  } catch (const c10::LinAlgError&) {
    record_route(problem, Route::Stock, "a matrix failed, and is to be named");
    return false;
  }
  return true;
}

} // namespace at::native::batched
