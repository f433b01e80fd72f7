// The hooks of eigh and svd.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/spectral/Eigh.h>
#include <ATen/native/linalg_batched/spectral/Svd.h>
#include <ATen/ops/_linalg_eigh_native.h>
#include <ATen/ops/_linalg_svd_native.h>

#include <utility>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

bool try_eigh(
    const Tensor& A,
    std::string_view uplo,
    bool compute_v,
    const Tensor& L,
    const Tensor& V) {
  if (!std::exchange(next_call_is_ex, false)) {
    return batched::try_eigh(A, uplo, compute_v, L, V);
  }
  batched::eigh_ex(
      A,
      uplo,
      /*check_errors=*/false,
      L,
      V,
      batched::number_for_each_matrix(A, at::kInt));
  return true;
}

bool try_svd(
    const Tensor& A,
    bool full_matrices,
    bool compute_uv,
    std::optional<std::string_view> driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh) {
  if (!std::exchange(next_call_is_ex, false)) {
    return batched::try_svd(A, full_matrices, compute_uv, driver, U, S, Vh);
  }
  batched::svd_ex(
      A,
      full_matrices,
      driver,
      /*check_errors=*/false,
      U,
      S,
      Vh,
      batched::number_for_each_matrix(A, at::kInt));
  return true;
}

const Installer spectral_installer([] {
  const Devices devices;
  HOOK(devices, _linalg_eigh, "eigenvalues", 2, try_eigh);
  HOOK(devices, _linalg_svd, "U", 3, try_svd);
});

} // namespace
} // namespace aten_overlay
