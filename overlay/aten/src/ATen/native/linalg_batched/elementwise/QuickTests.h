#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

// The first tests of the hooks of ops that every program calls.

namespace at::native::batched {

// On fewer elements, setting a kernel up takes longer than it saves.
inline bool is_worth_a_look(int64_t elements) {
  return elements >= 4096 || forces_tiles();
}

inline bool is_float_or_double(const TensorBase& tensor) {
  return tensor.scalar_type() == kFloat || tensor.scalar_type() == kDouble;
}

} // namespace at::native::batched
