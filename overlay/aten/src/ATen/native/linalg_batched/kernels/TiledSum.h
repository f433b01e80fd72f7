#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// Note [Short sums]
// The CPU's sum spends most of its time on setting up loops if each sum has few
// terms and few sums lie side by side. This kernel gives each lane a sum
// instead. It adds the terms in the same order as the op's own kernel does, so
// no bit of a result depends on which of the two has run.

namespace at::native {
namespace batched {

// The op's own kernel orders a longer sum in more ways.
constexpr int64_t kMostTerms = 64;

// Sums each column of the real matrices in `terms`. Those have dense rows, and
// at most kMaxLaneSize^2 entries.
using tiled_sum_fn =
    void (*)(const MatrixBatch& terms, const MatrixBatch& sums);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_sum_fn, tiled_sum_stub)

} // namespace at::native
