// The hooks of the Cholesky family.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/cholesky/Cholesky.h>
#include <ATen/ops/cholesky_inverse_native.h>
#include <ATen/ops/cholesky_solve_native.h>
#include <ATen/ops/linalg_cholesky_ex_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

Tensor cholesky_solve(const Tensor& B, const Tensor& A, bool upper) {
  auto X = is_on() ? batched::try_cholesky_solve(B, A, upper) : std::nullopt;
  return X ? *std::move(X) : at::native::cholesky_solve(B, A, upper);
}

// The host's functional form calls this one through the dispatcher.
Tensor& cholesky_inverse_out(const Tensor& A, bool upper, Tensor& X) {
  return is_on() && batched::try_cholesky_inverse(A, upper, X)
      ? X
      : at::native::cholesky_inverse_out(A, upper, X);
}

const Installer cholesky_installer([] {
  const Devices devices;
  HOOK(devices, linalg_cholesky_ex, "L", 2, batched::try_cholesky);
  devices.impl("cholesky_solve", TORCH_FN(cholesky_solve));
  devices.impl("cholesky_inverse.out", TORCH_FN(cholesky_inverse_out));
});

} // namespace
} // namespace aten_overlay
