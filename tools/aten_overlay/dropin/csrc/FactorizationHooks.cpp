// The hooks of the Cholesky and QR families, eigh and svd.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/hooks/Cholesky.h>
#include <ATen/native/linalg_batched/hooks/Eigh.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/hooks/Qr.h>
#include <ATen/native/linalg_batched/hooks/Svd.h>
#include <ATen/ops/_cholesky_solve_helper_native.h>
#include <ATen/ops/_linalg_eigh_native.h>
#include <ATen/ops/_linalg_svd_native.h>
#include <ATen/ops/cholesky_inverse_native.h>
#include <ATen/ops/geqrf_native.h>
#include <ATen/ops/linalg_cholesky_ex_native.h>
#include <ATen/ops/linalg_householder_product_native.h>
#include <ATen/ops/linalg_qr_native.h>
#include <ATen/ops/ormqr_native.h>

#include <utility>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

Tensor cholesky_solve_helper(const Tensor& B, const Tensor& A, bool upper) {
  Tensor X = batched::empty_beside(B, {0}, B.scalar_type());
  return is_on() && batched::try_cholesky_solve(B, A, upper, X)
      ? X
      : at::native::_cholesky_solve_helper_cpu(B, A, upper);
}

// The host's functional forms of these three call them through the dispatcher.
Tensor& cholesky_inverse_out(const Tensor& A, bool upper, Tensor& X) {
  return is_on() && batched::try_cholesky_inverse(A, upper, X)
      ? X
      : at::native::cholesky_inverse_out(A, upper, X);
}

std::tuple<Tensor&, Tensor&>
geqrf_out(const Tensor& A, Tensor& QR, Tensor& tau) {
  return is_on() && batched::try_geqrf(A, QR, tau)
      ? std::tie(QR, tau)
      : at::native::geqrf_out(A, QR, tau);
}

Tensor& householder_product_out(const Tensor& H, const Tensor& tau, Tensor& Q) {
  return is_on() && batched::try_householder_product(H, tau, Q)
      ? Q
      : at::native::linalg_householder_product_out(H, tau, Q);
}

Tensor& ormqr_out(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& C,
    bool left,
    bool transpose,
    Tensor& X) {
  return is_on() && batched::try_ormqr(H, tau, C, left, transpose, X)
      ? X
      : at::native::ormqr_out(H, tau, C, left, transpose, X);
}

Tensor ormqr(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& C,
    bool left,
    bool transpose) {
  Tensor X = batched::empty_beside(H, {0}, H.scalar_type());
  return ormqr_out(H, tau, C, left, transpose, X);
}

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

const Installer factorization_installer([] {
  const Devices devices;
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  HOOK(devices, linalg_cholesky_ex, "L", 2, batched::try_cholesky);
  cpu.impl("_cholesky_solve_helper", TORCH_FN(cholesky_solve_helper));
  devices.impl("cholesky_inverse.out", TORCH_FN(cholesky_inverse_out));
  HOOK(devices, linalg_qr, "out", 2, batched::try_qr);
  devices.impl("geqrf.a", TORCH_FN(geqrf_out));
  devices.impl(
      "linalg_householder_product.out", TORCH_FN(householder_product_out));
  devices.impl("ormqr", TORCH_FN(ormqr));
  devices.impl("ormqr.out", TORCH_FN(ormqr_out));
  HOOK(devices, _linalg_eigh, "eigenvalues", 2, try_eigh);
  HOOK(devices, _linalg_svd, "U", 3, try_svd);
});

} // namespace
} // namespace aten_overlay
