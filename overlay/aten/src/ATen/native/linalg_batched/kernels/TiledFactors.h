#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// Note [Factoring in tiles]
// A group of matrices with more than about 40 rows leaves the nearest cache,
// while one of them still fits. These kernels factor one matrix at a time: see
// Note [Columns in vectors]. Unless a kernel says otherwise, the matrix is real
// and square, and an output may lie exactly on its input.

namespace at::native {
namespace batched {

// No such kernel is given a matrix with a longer side than this.
constexpr int64_t kMaxTiledSide = 128;

using tiled_lu_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& LU,
    const MatrixBatch& pivots,
    const MatrixBatch& info);

// These read the lower triangle of A. The factorization gives `if_infinite` as
// the info of a matrix whose factor has Inf on its diagonal.
using tiled_cholesky_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info,
    int if_infinite);
using tiled_cholesky_inverse_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_lu_fn, tiled_lu_stub)
DECLARE_DISPATCH(batched::tiled_cholesky_fn, tiled_cholesky_stub)
DECLARE_DISPATCH(
    batched::tiled_cholesky_inverse_fn,
    tiled_cholesky_inverse_stub)

} // namespace at::native
