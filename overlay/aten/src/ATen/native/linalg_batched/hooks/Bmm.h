#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Scalar.h>

// The hook of bmm and baddbmm: see
// Note [Batched linalg routes].

namespace at::native::batched {

// C := beta C + alpha A B, where C is not read if beta is zero.
bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C);

} // namespace at::native::batched
