#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

// The gradients of eigh and svd: see Note [Fused gradients]. Where lanes cannot
// run and values may be tied, these hooks return a formula of differentiable
// ops: see Note [Gradients at ties].

namespace at::native::batched {

TORCH_API std::optional<Tensor> try_eigh_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V);

// The factors are the reduced ones.
TORCH_API std::optional<Tensor> try_svd_backward(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh);

} // namespace at::native::batched
