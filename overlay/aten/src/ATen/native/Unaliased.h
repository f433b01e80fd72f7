#pragma once

#include <ATen/core/Tensor.h>

namespace at::native {

// For a kernel that writes `result` before it has read `input`. Returns the
// input, or a copy of it if the two may share memory.
inline Tensor unaliased(const Tensor& input, const Tensor& result) {
  return result.is_alias_of(input) ? input.clone() : input;
}

} // namespace at::native
