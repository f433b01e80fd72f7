#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string_view>
#include <tuple>

// The gradients of pinv and lstsq: see Note [Backward ops].

namespace at::native::batched {

TORCH_API Tensor
pinv_backward(const Tensor& gP, const Tensor& P, const Tensor& A);

// The gradients are those of the rank that the call's `rcond` gave A.
TORCH_API std::tuple<Tensor, Tensor> lstsq_backward(
    const Tensor& gX,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    std::array<bool, 2> wanted);

} // namespace at::native::batched
