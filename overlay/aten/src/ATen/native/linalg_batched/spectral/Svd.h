#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

// The hook of svd: see Note [Batched linalg routes].

namespace at::native::batched {

bool try_svd(
    const Tensor& A,
    bool full_matrices,
    bool compute_uv,
    std::optional<std::string_view> driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh);

// The kernel of linalg_svd_ex, on any device.
void svd_ex(
    const Tensor& A,
    bool full_matrices,
    std::optional<std::string_view> driver,
    bool check_errors,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info);

} // namespace at::native::batched
