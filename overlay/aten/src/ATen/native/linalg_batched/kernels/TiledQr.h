#pragma once

#include <ATen/native/linalg_batched/kernels/TiledFactors.h>

// See Note [Factoring in tiles]. A may be oblong or complex here, and no output
// may overlap it.

namespace at::native {
namespace batched {

// The shapes of Q and R give the mode. Q is null for R alone.
using tiled_qr_fn =
    void (*)(const MatrixBatch& A, const MatrixBatch* Q, const MatrixBatch& R);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_qr_fn, tiled_qr_stub)

} // namespace at::native
