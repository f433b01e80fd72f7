#pragma once

#include <ATen/native/linalg_batched/kernels/TallQr.h>
#include <ATen/native/linalg_batched/routing/Op.h>

namespace at::native::batched {

// Whether the kernels of Note [Tall matrices] can take such a matrix, which may
// be wide.
bool is_tall_or_wide(int64_t rows, int64_t cols);

// How those kernels fare on a call.
Tiling tall_tiling(const Problem& problem);

// Whether a matrix is too broad for those kernels, and small enough for the qr
// and svd of Note [Factoring in tiles].
bool has_middle_sides(int64_t rows, int64_t cols);

// How the tiled kernels of both kinds fare on a call of qr or svd.
Tiling reflector_tiling(const Problem& problem);

} // namespace at::native::batched
