#pragma once

#include <ATen/native/linalg_batched/kernels/Svd.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>

// See Note [Factoring in tiles]. The arguments are those of apply_svd, but no
// output may overlap A, and choosing the signs is left to the caller.

namespace at::native {

DECLARE_DISPATCH(decltype(&batched::apply_svd<void>), tiled_svd_stub)

} // namespace at::native
