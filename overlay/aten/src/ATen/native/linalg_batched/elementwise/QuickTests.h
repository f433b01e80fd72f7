#pragma once

#include <ATen/Version.h>
#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

// The first tests of the hooks of ops that every program calls.

namespace at::native::batched {

// On fewer elements, setting a kernel up takes longer than it saves.
inline bool is_worth_a_look(int64_t elements) {
  return elements >= 4096 || forces_tiles();
}

// With vectors of 16 bytes, several of the kernels lose to the ops' own.
inline bool has_wide_vectors() {
  static const bool has = at::get_cpu_capability().compare(0, 3, "AVX") == 0;
  return has;
}

inline bool is_float_or_double(const TensorBase& tensor) {
  return tensor.scalar_type() == kFloat || tensor.scalar_type() == kDouble;
}

} // namespace at::native::batched
