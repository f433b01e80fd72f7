// The hooks of ldl_factor and ldl_solve.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/ldl/Ldl.h>
#include <ATen/ops/linalg_ldl_factor_ex_native.h>
#include <ATen/ops/linalg_ldl_solve.h>
#include <ATen/ops/linalg_ldl_solve_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

// Stock's ldl_solve steps through LD by stride(-3) and through the pivots by
// stride(-2), once for each matrix of B. That is wrong if that dimension has
// size 1 or if LD is broadcast. The series mends the kernel. Here it is given
// factors on which those steps are right: one matrix, or a flat batch.
bool try_flat_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X) {
  const IntArrayRef shape = batched::batch_shape(X);
  if (LD.dim() == 2 || X.numel() == 0 || c10::multiply_integers(shape) == 1 ||
      (LD.size(-3) > 1 && batched::batch_shape(LD) == shape)) {
    return false;
  }
  const int64_t n = LD.size(-1), k = X.size(-1);
  // A view could give a batch of one another stride, and the op would then copy
  // X.
  Tensor flat_X = X.as_strided({X.numel() / (n * k), n, k}, {n * k, 1, n});
  const Tensor flat_B = batched::coincide(B, X)
      ? flat_X
      : B.expand(X.sizes()).reshape(flat_X.sizes());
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

bool try_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X) {
  return batched::try_ldl_solve(LD, pivots, B, hermitian, X) ||
      try_flat_ldl_solve(LD, pivots, B, hermitian, X);
}

const Installer ldl_installer([] {
  const Devices devices;
  HOOK(devices, linalg_ldl_factor_ex, "out", 3, batched::try_ldl_factor);
  HOOK(devices, linalg_ldl_solve, "out", 1, try_ldl_solve);
});

} // namespace
} // namespace aten_overlay
