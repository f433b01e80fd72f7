#pragma once

#include <ATen/core/Tensor.h>

// The gradient of qr: see Note [Backward ops].

namespace at::native::batched {

// The factors are the reduced ones of a matrix that is not wide.
TORCH_API Tensor qr_backward(
    const Tensor& gQ,
    const Tensor& gR,
    const Tensor& Q,
    const Tensor& R);

} // namespace at::native::batched
