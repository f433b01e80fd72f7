#pragma once

#include <ATen/core/Tensor.h>

// See Note [LU on MPS]. Each of these returns false, and writes nothing, to
// leave the call to Apple's kernel.

namespace at::native::mps {

bool try_lu_factor_by_shader(
    const Tensor& A,
    bool pivot,
    Tensor& LU,
    Tensor& pivots);

bool try_inv_by_shader(
    const Tensor& A,
    bool check_errors,
    const Tensor& result,
    const Tensor& info);

} // namespace at::native::mps
