// Reaches the host's autograd kernels from those that replace them.
#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>

namespace aten_overlay {

// The host has one autograd kernel for all backends, and only its entries for
// our devices are replaced. These keys reach it on any release, without boxing.
inline c10::DispatchKeySet to_host_autograd(c10::DispatchKeySet keys) {
  return (keys & c10::after_autograd_keyset) |
      c10::DispatchKeySet(c10::DispatchKey::AutogradOther);
}

// These hook the nodes of the ops whose autograd kernels first try to fold.
void hook_solve_triangular_node(const at::Tensor& X);
void hook_cholesky_solve_node(const at::Tensor& X);
void hook_lstsq_node(
    const std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>& results);

} // namespace aten_overlay
