#pragma once

#include <ATen/native/linalg_batched/kernels/TiledFactors.h>

// See Note [Factoring in tiles]. No output may overlap A here.

namespace at::native {
namespace batched {

// Reads the lower triangle of A. Q is null for the values alone. info is 1 for
// a matrix that is not finite, or that has not converged within `sweeps` for
// each value.
using tiled_eigh_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch* Q,
    const MatrixBatch& info,
    int64_t sweeps);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_eigh_fn, tiled_eigh_stub)

} // namespace at::native
