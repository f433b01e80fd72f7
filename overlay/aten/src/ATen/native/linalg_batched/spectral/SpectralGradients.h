#pragma once

#include <ATen/core/Tensor.h>

// The gradients of eigh, svd and eig: see Note [Backward ops] and Note
// [Gradients at ties].

namespace at::native::batched {

TORCH_API Tensor eigh_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V);

// The factors are the reduced ones.
TORCH_API Tensor svd_backward(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh);

// This one has no kernel. The result is complex even if the matrix was real.
TORCH_API Tensor eig_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V);

} // namespace at::native::batched
