#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

// The hooks of matrix_exp: see Note [Batched linalg routes].

namespace at::native::batched {

std::optional<Tensor> try_matrix_exp(const Tensor& A);

// The derivative of exp at A, or at its adjoint, along a direction. See
// Note [Fused gradients].
TORCH_API std::optional<Tensor> try_matrix_exp_differential(
    const Tensor& A,
    const Tensor& direction,
    bool adjoint);

} // namespace at::native::batched
