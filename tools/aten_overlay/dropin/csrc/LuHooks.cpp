// The hooks of the LU family.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/Unaliased.h>
#include <ATen/native/linalg_batched/lu/Lu.h>
#include <ATen/ops/_linalg_check_errors_native.h>
#include <ATen/ops/_linalg_det_native.h>
#include <ATen/ops/_linalg_slogdet_native.h>
#include <ATen/ops/_linalg_solve_ex_native.h>
#include <ATen/ops/linalg_det_native.h>
#include <ATen/ops/linalg_inv_ex_native.h>
#include <ATen/ops/linalg_lu_factor_ex_native.h>
#include <ATen/ops/linalg_lu_native.h>
#include <ATen/ops/linalg_lu_solve_native.h>
#include <ATen/ops/linalg_slogdet_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

bool try_solve(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  return batched::try_solve(
      solve_transposes, A, B, left, check_errors, X, LU, pivots, info);
}

bool try_inv(
    const Tensor& A,
    bool check_errors,
    const Tensor& X,
    const Tensor& info) {
  return batched::try_inv(solve_transposes, A, check_errors, X, info);
}

// The host's kernel, as the series mends it.
struct Inv : at::native::structured_linalg_inv_ex_out {
  void impl(
      const Tensor& A,
      bool check_errors,
      const Tensor& X,
      const Tensor& info) {
    structured_linalg_inv_ex_out::impl(
        is_on() ? at::native::unaliased(A, X) : A, check_errors, X, info);
  }
};

bool try_det(
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots) {
  return batched::try_det(det_transposes, A, det, LU, pivots);
}

bool try_slogdet(
    const Tensor& A,
    const Tensor& sign,
    const Tensor& logabsdet,
    const Tensor& LU,
    const Tensor& pivots) {
  return batched::try_slogdet(
      slogdet_transposes, A, sign, logabsdet, LU, pivots);
}

Tensor linalg_det(const Tensor& A) {
  auto det = is_on() ? batched::try_det_alone(det_transposes, A) : std::nullopt;
  return det ? *std::move(det) : at::native::linalg_det(A);
}

std::tuple<Tensor, Tensor> linalg_slogdet(const Tensor& A) {
  auto result = is_on() ? batched::try_slogdet_alone(slogdet_transposes, A)
                        : std::nullopt;
  return result ? *std::move(result) : at::native::linalg_slogdet(A);
}

// The type of the name differs between releases.
template <typename Name>
void check_errors(const Tensor& info, Name api_name, bool is_matrix) {
  if (!is_on() || !batched::all_succeeded(info)) {
    at::native::_linalg_check_errors(info, api_name, is_matrix);
  }
}

template <typename Name>
void hook_check_errors(
    torch::Library& library,
    void (*)(const Tensor&, Name, bool)) {
  library.impl("_linalg_check_errors", TORCH_FN(check_errors<Name>));
}

const Installer lu_installer([] {
  const Devices devices;
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  HOOK(devices, linalg_lu_factor_ex, "out", 3, batched::try_lu_factor);
  HOOK(devices, linalg_lu, "out", 3, batched::try_lu);
  HOOK(devices, linalg_lu_solve, "out", 1, batched::try_lu_solve);
  HOOK(devices, _linalg_solve_ex, "result", 4, try_solve);
  hook<Inv, &try_inv, 2>(
      devices, "linalg_inv_ex", "linalg_inv_ex.inverse", &Inv::meta);
  HOOK(devices, _linalg_det, "result", 3, try_det);
  HOOK(devices, _linalg_slogdet, "sign", 4, try_slogdet);
  hook_check_errors(cpu, &at::native::_linalg_check_errors);

  torch::Library& composite =
      library_for(c10::DispatchKey::CompositeImplicitAutograd);
  composite.impl("linalg_det", TORCH_FN(linalg_det));
  composite.impl("linalg_slogdet", TORCH_FN(linalg_slogdet));
});

} // namespace
} // namespace aten_overlay
