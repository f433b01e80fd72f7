#pragma once

#include <ATen/core/Tensor.h>

// The derivative of matrix_exp: see Note [Backward ops].

namespace at::native::batched {

// The derivative of exp at A along a direction. At the adjoint of A, and along
// a cotangent, that is the gradient.
TORCH_API Tensor
matrix_exp_differential(const Tensor& A, const Tensor& direction, bool adjoint);

} // namespace at::native::batched
