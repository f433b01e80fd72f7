#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <tuple>

// The gradients of solve_triangular: see Note [Backward ops].

namespace at::native::batched {

TORCH_API std::tuple<Tensor, Tensor> solve_triangular_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    bool upper,
    bool left,
    bool unitriangular,
    std::array<bool, 2> wanted);

} // namespace at::native::batched
