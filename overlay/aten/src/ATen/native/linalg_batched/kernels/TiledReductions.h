#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// Norms, extremes, all and any of the columns of small matrices, and cross
// products. As in Note [Short sums], each result has the bits that the op's own
// kernel gives it. Each reduction writes a dense row for each matrix.

namespace at::native {
namespace batched {

// How the op's own kernel adds up a 1-norm or a 2-norm. It takes as many terms
// as it can in whole vectors, adds that vector's lanes in turn, and then adds
// the other terms in turn. See Note [Matching the op's own rounding].
struct NormOrder {
  // This is 0 if the kernel has no vectors.
  int vector_bytes;
  bool fuses_vectors;
  // The other terms are squared in runs of this length and then added. Only
  // those after the last whole run are fused with the sum.
  int run;
};

using tiled_norm_fn = void (*)(
    const MatrixBatch& terms,
    int power,
    NormOrder order,
    const MatrixBatch& norms);

struct Extreme {
  bool is_largest;
  // Whether the terms' absolute values count.
  bool of_sizes = false;
};

// Finds the first NaN of each column, or else the first of its extreme terms.
// Either output may be null.
using tiled_extreme_fn = void (*)(
    const MatrixBatch& terms,
    Extreme extreme,
    const MatrixBatch* values,
    int64_t* indices);

// The terms are bool, and have one batch dimension. Either they are dense
// columns, or their rows are dense.
using tiled_flags_fn =
    void (*)(const MatrixBatch& terms, bool wants_all, uint8_t* results);

// Which product of p q - r s is fused with the difference.
enum class Fused { Neither, First, Second };

// The operands are real columns of three entries.
using tiled_cross_fn = void (*)(
    const MatrixBatch& a,
    const MatrixBatch& b,
    Fused fused,
    const MatrixBatch& result);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_norm_fn, tiled_norm_stub)
DECLARE_DISPATCH(batched::tiled_extreme_fn, tiled_extreme_stub)
DECLARE_DISPATCH(batched::tiled_flags_fn, tiled_flags_stub)
DECLARE_DISPATCH(batched::tiled_cross_fn, tiled_cross_stub)

} // namespace at::native
