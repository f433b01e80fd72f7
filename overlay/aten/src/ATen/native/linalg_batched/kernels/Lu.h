#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <atomic>
#include <optional>

// The lane kernels of the LU family. The arguments of a call have one batch
// shape, none is empty, and no matrix has a side above kMaxLaneSize, right-hand
// sides apart. An output may lie exactly on an input, and on nothing else.

namespace at::native::batched {

// X = inv(A) B, or inv(A^T) B. With the conjugations, and by transposing the
// two batches, this gives every combination of `left` and `adjoint`.
struct RightHandSides {
  MatrixBatch B, X;
  bool transpose_A, conjugate_B, conjugate_X;
};

struct Factors {
  MatrixBatch LU, pivots;
};

using lu_factor_fn = void (*)(
    const MatrixBatch& A,
    bool pivot,
    const Factors&,
    const MatrixBatch& info);
// P is null for no pivoting.
using lu_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch* P,
    const MatrixBatch& L,
    const MatrixBatch& U);
// Clears `valid` if a pivot is out of range.
using lu_solve_fn = void (*)(
    const MatrixBatch& LU,
    const MatrixBatch& pivots,
    const RightHandSides&,
    std::atomic<bool>& valid);
using solve_fn = void (*)(
    const MatrixBatch& A,
    const RightHandSides&,
    const Factors&,
    const MatrixBatch& info);
using inv_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info,
    bool info_of_transpose);
using det_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& det,
    const std::optional<Factors>&);
using slogdet_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& sign,
    const MatrixBatch& logabsdet,
    const std::optional<Factors>&);

} // namespace at::native::batched

namespace at::native {

DECLARE_DISPATCH(batched::lu_factor_fn, lanes_lu_factor_stub)
DECLARE_DISPATCH(batched::lu_fn, lanes_lu_stub)
DECLARE_DISPATCH(batched::lu_solve_fn, lanes_lu_solve_stub)
DECLARE_DISPATCH(batched::solve_fn, lanes_solve_stub)
DECLARE_DISPATCH(batched::inv_fn, lanes_inv_stub)
DECLARE_DISPATCH(batched::det_fn, lanes_det_stub)
DECLARE_DISPATCH(batched::slogdet_fn, lanes_slogdet_stub)

} // namespace at::native
