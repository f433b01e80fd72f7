// The hook of matrix_exp.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/exponential/Exponential.h>
#include <ATen/ops/linalg_matrix_exp_native.h>

namespace aten_overlay {
namespace {

Tensor matrix_exp(const Tensor& A) {
  auto result = is_on() ? at::native::batched::try_matrix_exp(A) : std::nullopt;
  return result ? *std::move(result) : at::native::linalg_matrix_exp(A);
}

const Installer exponential_installer([] {
  Devices().impl("linalg_matrix_exp", TORCH_FN(aten_overlay::matrix_exp));
});

} // namespace
} // namespace aten_overlay
