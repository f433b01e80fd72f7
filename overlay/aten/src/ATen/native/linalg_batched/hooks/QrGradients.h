#pragma once

#include <ATen/native/linalg_batched/hooks/SolverGradients.h>

// The gradients of qr, pinv and lstsq, with the names of SolverGradients.h. See
// Note [Fused gradients].

namespace at::native::batched {

TORCH_API std::optional<Tensor> try_qr_backward(
    const Tensor& gQ,
    const Tensor& gR,
    const Tensor& Q,
    const Tensor& R);

TORCH_API std::optional<Tensor>
try_pinv_backward(const Tensor& gP, const Tensor& P, const Tensor& A);

TORCH_API GradientPair try_lstsq_backward(
    const Tensor& gX,
    const Tensor& A,
    const Tensor& B,
    std::array<bool, 2> wanted);

} // namespace at::native::batched
