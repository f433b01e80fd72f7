#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/native/linalg_batched/routing/Op.h>

#include <optional>

// The hook of matrix_exp: see Note [Batched linalg routes].

namespace at::native::batched {

// 16-bit input has to be widened here, below autograd, and not by InFloat.
// Stock takes such input too, so the op has to save the same tensor as it does
// there. The derivative widens for itself.
std::optional<Tensor> try_matrix_exp(const Tensor& A);

// The op and its gradient have the same costs and limits.
void describe_exponential(Op& op);

} // namespace at::native::batched
