// The hooks of the LU family, and of the ops that share its faults.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/hooks/Lu.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/hooks/SharedMatrix.h>
#include <ATen/ops/_linalg_check_errors_native.h>
#include <ATen/ops/_linalg_det_native.h>
#include <ATen/ops/_linalg_slogdet_native.h>
#include <ATen/ops/_linalg_solve_ex_native.h>
#include <ATen/ops/linalg_det_native.h>
#include <ATen/ops/linalg_inv_ex_native.h>
#include <ATen/ops/linalg_ldl_solve.h>
#include <ATen/ops/linalg_ldl_solve_native.h>
#include <ATen/ops/linalg_lu_factor_ex_native.h>
#include <ATen/ops/linalg_lu_native.h>
#include <ATen/ops/linalg_lu_solve_native.h>
#include <ATen/ops/linalg_slogdet_native.h>
#include <ATen/ops/tril_native.h>
#include <ATen/ops/triu_native.h>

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
  return batched::try_factor_once(
             A, B, left, check_errors, X, LU, pivots, info) ||
      batched::try_solve(
             solve_transposes, A, B, left, check_errors, X, LU, pivots, info);
}

bool try_lu_solve(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint,
    const Tensor& X) {
  return batched::try_fold_lu_solve(LU, pivots, B, left, adjoint, X) ||
      batched::try_lu_solve(LU, pivots, B, left, adjoint, X);
}

bool try_inv(
    const Tensor& A,
    bool check_errors,
    const Tensor& X,
    const Tensor& info) {
  return batched::try_inv(solve_transposes, A, check_errors, X, info);
}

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

// Stock's ldl_solve steps through LD by stride(-3) and through the pivots by
// stride(-2), once for each matrix of B. That is wrong if that dimension has
// size 1 or if LD is broadcast. The series mends the kernel. Here it is given
// factors on which those steps are right: one matrix, or a flat batch.
bool try_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X) {
  if (batched::try_fold_ldl_solve(LD, pivots, B, hermitian, X)) {
    return true;
  }
  const IntArrayRef shape = batched::batch_shape(X);
  if (LD.dim() == 2 || X.numel() == 0 ||
      (LD.size(-3) > 1 && batched::batch_shape(LD) == shape)) {
    return false;
  }
  const int64_t n = LD.size(-1);
  Tensor flat_X = X.view({-1, n, X.size(-1)});
  const Tensor flat_B = B.expand(X.sizes()).reshape(flat_X.sizes());
  if (LD.numel() == n * n) {
    at::linalg_ldl_solve_out(
        flat_X, LD.reshape({n, n}), pivots.reshape({n}), flat_B, hermitian);
    return true;
  }
  at::DimVector sizes(shape);
  sizes.push_back(n);
  const Tensor flat_pivots = pivots.expand(sizes).reshape({-1, n});
  sizes.push_back(n);
  at::linalg_ldl_solve_out(
      flat_X,
      LD.mT().expand(sizes).reshape({-1, n, n}).mT(),
      flat_pivots,
      flat_B,
      hermitian);
  return true;
}

// Stock's tril and triu step through `out` by stride(-3) too, whatever its
// layout. lu_unpack and lu pass theirs on to them.
template <bool Upper>
bool try_triangle(const Tensor& self, int64_t diagonal, const Tensor& out) {
  if (out.dim() <= 3 || out.is_same(self) ||
      out.strides() == IntArrayRef(c10::contiguous_strides(out.sizes()))) {
    return false;
  }
  out.copy_(Upper ? self.triu(diagonal) : self.tril(diagonal));
  return true;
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
  HOOK(devices, linalg_lu_solve, "out", 1, try_lu_solve);
  HOOK(devices, _linalg_solve_ex, "result", 4, try_solve);
  HOOK(devices, linalg_inv_ex, "inverse", 2, try_inv);
  HOOK(devices, _linalg_det, "result", 3, try_det);
  HOOK(devices, _linalg_slogdet, "sign", 4, try_slogdet);
  HOOK(devices, linalg_ldl_solve, "out", 1, try_ldl_solve);
  using Tril = at::native::structured_tril_cpu;
  using Triu = at::native::structured_triu_cpu;
  hook<Tril, &try_triangle<false>, 1>(cpu, nullptr, "tril.out", &Tril::meta);
  hook<Triu, &try_triangle<true>, 1>(cpu, nullptr, "triu.out", &Triu::meta);
  hook_check_errors(cpu, &at::native::_linalg_check_errors);

  torch::Library& composite =
      library_for(c10::DispatchKey::CompositeImplicitAutograd);
  composite.impl("linalg_det", TORCH_FN(linalg_det));
  composite.impl("linalg_slogdet", TORCH_FN(linalg_slogdet));
});

} // namespace
} // namespace aten_overlay
