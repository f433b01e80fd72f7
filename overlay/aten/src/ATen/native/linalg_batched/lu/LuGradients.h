#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <tuple>

// The gradients of the LU family: see Note [Backward ops]. `transposed` says
// that LU holds the factors of A^T.

namespace at::native::batched {

TORCH_API std::tuple<Tensor, Tensor> solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed,
    bool left,
    std::array<bool, 2> wanted);

TORCH_API Tensor inv_backward(const Tensor& gX, const Tensor& X);

TORCH_API Tensor det_backward(
    const Tensor& gdet,
    const Tensor& det,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed);

TORCH_API Tensor slogdet_backward(
    const Tensor& gsign,
    const Tensor& glog,
    const Tensor& sign,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed);

// LU has to be square.
TORCH_API Tensor lu_factor_backward(
    const Tensor& gLU,
    const Tensor& LU,
    const Tensor& pivots,
    bool pivot);

} // namespace at::native::batched
