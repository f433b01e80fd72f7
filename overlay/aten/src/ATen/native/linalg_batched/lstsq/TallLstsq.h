#pragma once

#include <ATen/native/linalg_batched/kernels/Lstsq.h>

namespace at::native::batched {

// Does what the lane kernel does, by Note [Tall matrices].
void lstsq_in_tiles(const MatrixBatch& A, const LeastSquares& job);

} // namespace at::native::batched
