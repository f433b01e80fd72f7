#pragma once

#include <ATen/native/linalg_batched/routing/Op.h>

// Note [The cost model]
// Lanes work on a whole group of matrices at once, and a group takes the same
// time whether it is full or holds one matrix. Let r be that time, divided by
// the time of one matrix without lanes. LAPACK becomes more efficient as
// matrices grow, and for most ops r rises about in proportion to their side. An
// op therefore declares r for one side only, as its LaneCost.
//
// In the worst case the last group of a batch of b is nearly empty. With W
// matrices to a group, lanes then take (b / W + 1) r, against b without them.
// So they win from b = r / (1 - r / W), and never once r reaches W.
//
// `aten-overlay bench --thresholds` fits an op's costs, and reports how much
// time the declared ones lose against the best route for each call.

namespace at::native::batched {

// A rough count of the operations on one matrix of the problem.
double flops(const Problem& problem);

// The most threads that the op's own kernel uses to copy the problem's
// right-hand sides, or its matrices if it has none.
int64_t own_threads(const Problem& problem);

// The side of the square matrix that the problem is routed as.
int64_t size_of(const Problem& problem);

// The batch from which lanes of this cost win, or kNever.
int64_t smallest_batch(const Problem& problem, const LaneCost& cost);

// The same for all that the problem's op has declared.
int64_t smallest_batch(const Problem& problem);

// MKL has code for small matrices that it uses only on Intel's processors.
bool has_mkl_on_intel();

} // namespace at::native::batched
