#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

// The formulas of Note [Gradients at ties], in ops that can be differentiated
// and traced. They return nothing where the op's own formula does as well: if
// no values are tied, or if it is to raise because the loss depends on a phase.

namespace at::native::batched {

std::optional<Tensor> tied_eigh_gradient(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V);

std::optional<Tensor> tied_svd_gradient(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh);

} // namespace at::native::batched
