// The hooks of triangular solves.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/triangular/Triangular.h>
#include <ATen/ops/linalg_solve_triangular_native.h>
#include <ATen/ops/triangular_solve_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

Tensor& solve_triangular_out(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unit,
    Tensor& X) {
  return is_on() && batched::try_solve_triangular(A, B, upper, left, unit, X)
      ? X
      : at::native::linalg_solve_triangular_out(A, B, upper, left, unit, X);
}

Tensor solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unit) {
  Tensor X = batched::empty_beside(A, {0}, A.scalar_type());
  return solve_triangular_out(A, B, upper, left, unit, X);
}

const Installer triangular_installer([] {
  const Devices devices;
  devices.impl("linalg_solve_triangular", TORCH_FN(solve_triangular));
  devices.impl("linalg_solve_triangular.out", TORCH_FN(solve_triangular_out));
  HOOK(devices, triangular_solve, "X", 2, batched::try_triangular_solve);
});

} // namespace
} // namespace aten_overlay
