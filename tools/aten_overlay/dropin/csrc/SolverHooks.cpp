// The hooks of the triangular solves and lstsq.
#include "Install.h"
#include "Structured.h"

#include <ATen/native/BatchedLstsq.h>
#include <ATen/native/BatchedTriangular.h>
#include <ATen/ops/linalg_lstsq_native.h>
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
    bool unitriangular,
    Tensor& X) {
  return batched::try_solve_triangular(A, B, upper, left, unitriangular, X)
      ? X
      : at::native::linalg_solve_triangular_out(
            A, B, upper, left, unitriangular, X);
}

Tensor solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular) {
  Tensor X = at::detail::empty_cpu({0}, A.scalar_type());
  return solve_triangular_out(A, B, upper, left, unitriangular, X);
}

std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> lstsq_out(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    Tensor& X,
    Tensor& residuals,
    Tensor& rank,
    Tensor& values) {
  return batched::try_lstsq(A, B, rcond, driver, X, residuals, rank, values)
      ? std::tie(X, residuals, rank, values)
      : at::native::linalg_lstsq_out(
            A, B, rcond, driver, X, residuals, rank, values);
}

const Installer installer([] {
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  cpu.impl("linalg_solve_triangular", TORCH_FN(solve_triangular));
  cpu.impl("linalg_solve_triangular.out", TORCH_FN(solve_triangular_out));
  HOOK(cpu, triangular_solve, "X", 2, batched::try_triangular_solve);
  cpu.impl("linalg_lstsq.out", TORCH_FN(lstsq_out));
});

} // namespace
} // namespace aten_overlay
