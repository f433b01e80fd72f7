#pragma once

#include <ATen/core/Tensor.h>

// The hooks of ldl_factor and ldl_solve: see Note [Batched linalg routes].

namespace at::native::batched {

bool try_ldl_factor(
    const Tensor& A,
    bool hermitian,
    bool check_errors,
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& info);

bool try_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X);

} // namespace at::native::batched
