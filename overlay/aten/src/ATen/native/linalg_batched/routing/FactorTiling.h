#pragma once

#include <ATen/native/linalg_batched/kernels/TiledFactors.h>
#include <ATen/native/linalg_batched/routing/Op.h>

namespace at::native::batched {

// How a kernel of Note [Factoring in tiles] fares on a call.
Tiling factor_tiling(const Problem& problem);

} // namespace at::native::batched
