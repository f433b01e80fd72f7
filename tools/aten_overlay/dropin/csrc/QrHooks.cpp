// The hooks of the QR family.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/qr/Qr.h>
#include <ATen/ops/geqrf_native.h>
#include <ATen/ops/linalg_householder_product_native.h>
#include <ATen/ops/linalg_qr_native.h>
#include <ATen/ops/ormqr_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

// The host's functional forms of the next two call them through the dispatcher.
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

const Installer qr_installer([] {
  const Devices devices;
  HOOK(devices, linalg_qr, "out", 2, batched::try_qr);
  devices.impl("geqrf.a", TORCH_FN(geqrf_out));
  devices.impl(
      "linalg_householder_product.out", TORCH_FN(householder_product_out));
  devices.impl("ormqr", TORCH_FN(ormqr));
  devices.impl("ormqr.out", TORCH_FN(ormqr_out));
});

} // namespace
} // namespace aten_overlay
