#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <tuple>

// The gradients of the LU and Cholesky families: see Note [Fused gradients]. A
// name such as gX is the gradient with respect to X, and may be undefined.
// `transposed` says that LU holds the factors of A^T. A pair has the gradients
// in the order of the op's arguments, and `wanted` says which of them to make.

namespace at::native::batched {

using GradientPair = std::optional<std::tuple<Tensor, Tensor>>;

TORCH_API GradientPair try_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed,
    bool left,
    std::array<bool, 2> wanted);

TORCH_API GradientPair try_solve_triangular_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    bool upper,
    bool left,
    bool unitriangular,
    std::array<bool, 2> wanted);

TORCH_API GradientPair try_cholesky_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& L,
    bool upper,
    std::array<bool, 2> wanted);

TORCH_API std::optional<Tensor> try_inv_backward(
    const Tensor& gX,
    const Tensor& X);

TORCH_API std::optional<Tensor> try_det_backward(
    const Tensor& gdet,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed);

TORCH_API std::optional<Tensor> try_slogdet_backward(
    const Tensor& gsign,
    const Tensor& glog,
    const Tensor& sign,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed);

TORCH_API std::optional<Tensor>
try_cholesky_backward(const Tensor& gL, const Tensor& L, bool upper);

TORCH_API std::optional<Tensor> try_lu_factor_backward(
    const Tensor& gLU,
    const Tensor& LU,
    const Tensor& pivots,
    bool pivot);

} // namespace at::native::batched
