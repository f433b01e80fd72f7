#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <tuple>

// The gradients of the Cholesky family: see Note [Backward ops].

namespace at::native::batched {

TORCH_API Tensor
cholesky_backward(const Tensor& gL, const Tensor& L, bool upper);

// Returns gB and gL, in the order of the op's arguments.
TORCH_API std::tuple<Tensor, Tensor> cholesky_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& L,
    bool upper,
    std::array<bool, 2> wanted);

} // namespace at::native::batched
