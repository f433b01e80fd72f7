#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>

// linalg_multi_dot for matrices with batch dimensions, which broadcast.

namespace at::native::batched {

inline bool has_batches(TensorList tensors) {
  return tensors.size() >= 2 &&
      std::any_of(tensors.begin(), tensors.end(), [](const Tensor& t) {
           return t.dim() > 2;
         });
}

Tensor multi_dot(TensorList tensors);

Tensor& multi_dot_out(TensorList tensors, Tensor& out);

} // namespace at::native::batched
