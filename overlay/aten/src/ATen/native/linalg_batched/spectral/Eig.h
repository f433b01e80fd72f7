#pragma once

#include <ATen/core/Tensor.h>

// The hook of eig and eigvals: see Note [Batched linalg routes].

namespace at::native::batched {

// `vectors` is undefined for the values alone.
bool try_eig(const Tensor& A, const Tensor& values, const Tensor& vectors);

} // namespace at::native::batched
