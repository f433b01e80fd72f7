// The hooks of eig and eigvals.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/routing/Problem.h>
#include <ATen/native/linalg_batched/spectral/Eig.h>
#include <ATen/ops/_linalg_eigvals_native.h>
#include <ATen/ops/linalg_eig_native.h>
#include <ATen/ops/linalg_eigvals_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

std::tuple<Tensor&, Tensor&> eig_out(const Tensor& A, Tensor& L, Tensor& V) {
  return is_on() && batched::try_eig(A, L, V)
      ? std::tie(L, V)
      : at::native::linalg_eig_out(A, L, V);
}

Tensor& eigvals_out(const Tensor& A, Tensor& L) {
  return is_on() && batched::try_eig(A, L, Tensor())
      ? L
      : at::native::linalg_eigvals_out(A, L);
}

// eig calls its out= form through the dispatcher, but eigvals does not.
Tensor eigvals(const Tensor& A) {
  if (is_on() && batched::has_kernels(A.scalar_type())) {
    Tensor L = batched::empty_beside(A, {0}, toComplexType(A.scalar_type()));
    if (batched::try_eig(A, L, Tensor())) {
      return L;
    }
  }
  return at::native::_linalg_eigvals(A);
}

const Installer eig_installer([] {
  const Devices devices;
  devices.impl("linalg_eig.out", TORCH_FN(eig_out));
  devices.impl("linalg_eigvals.out", TORCH_FN(eigvals_out));
  devices.impl("_linalg_eigvals", TORCH_FN(eigvals));
});

} // namespace
} // namespace aten_overlay
