#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

// The hook of eigh: see Note [Batched linalg routes].

namespace at::native::batched {

bool try_eigh(
    const Tensor& A,
    std::string_view uplo,
    bool compute_v,
    const Tensor& L,
    const Tensor& V);

// The kernel of linalg_eigh_ex, on any device. V may be empty, for values
// alone.
void eigh_ex(
    const Tensor& A,
    std::string_view uplo,
    bool check_errors,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info);

} // namespace at::native::batched
