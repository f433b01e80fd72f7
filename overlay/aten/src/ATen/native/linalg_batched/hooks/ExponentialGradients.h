#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace at::native::batched {

// The derivative of exp at A, or at its adjoint, along a direction. See
// Note [Fused gradients].
TORCH_API std::optional<Tensor> try_matrix_exp_differential(
    const Tensor& A,
    const Tensor& direction,
    bool adjoint);

} // namespace at::native::batched
