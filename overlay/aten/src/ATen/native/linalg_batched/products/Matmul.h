#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace at::native::batched {

// The hook of matmul for two batches that broadcast. matmul's own code copies
// each operand out to the whole batch, and so does its derivative.
std::optional<Tensor> try_matmul(const Tensor& A, const Tensor& B);

} // namespace at::native::batched
