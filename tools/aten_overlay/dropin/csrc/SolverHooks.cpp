// The solvers' kernels: fold a batch that shares its matrix, or else try the
// batched routes, or else run stock's.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/hooks/Cholesky.h>
#include <ATen/native/linalg_batched/hooks/Lstsq.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/hooks/Triangular.h>
#include <ATen/native/linalg_batched/hooks/SharedMatrix.h>
#include <ATen/ops/cholesky_solve_native.h>
#include <ATen/ops/linalg_lstsq_native.h>
#include <ATen/ops/linalg_solve_ex_native.h>
#include <ATen/ops/linalg_solve_triangular_native.h>
#include <ATen/ops/triangular_solve_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;
using batched::Level;
using c10::DispatchKey;

std::tuple<Tensor, Tensor> linalg_solve_ex(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors) {
  auto results = is_on()
      ? batched::fold_solve_ex(Level::Autograd, A, B, left, check_errors)
      : std::nullopt;
  return results ? *std::move(results)
                 : at::native::linalg_solve_ex(A, B, left, check_errors);
}

std::tuple<Tensor&, Tensor&> linalg_solve_ex_out(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    Tensor& X,
    Tensor& info) {
  if (is_on() &&
      batched::try_fold_solve_ex(A, B, left, check_errors, X, info)) {
    return {X, info};
  }
  return at::native::linalg_solve_ex_out(A, B, left, check_errors, X, info);
}

Tensor linalg_solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unit) {
  if (!is_on()) {
    return at::native::linalg_solve_triangular(A, B, upper, left, unit);
  }
  if (auto X = batched::fold_solve_triangular(
          Level::Kernel, A, B, upper, left, unit)) {
    return *std::move(X);
  }
  Tensor X = batched::empty_beside(A, {0}, A.scalar_type());
  return batched::try_solve_triangular(A, B, upper, left, unit, X)
      ? X
      : at::native::linalg_solve_triangular_out(A, B, upper, left, unit, X);
}

Tensor& linalg_solve_triangular_out(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unit,
    Tensor& X) {
  if (is_on() &&
      (batched::try_fold_solve_triangular(A, B, upper, left, unit, X) ||
       batched::try_solve_triangular(A, B, upper, left, unit, X))) {
    return X;
  }
  return at::native::linalg_solve_triangular_out(A, B, upper, left, unit, X);
}

Tensor cholesky_solve(const Tensor& B, const Tensor& A, bool upper) {
  if (!is_on()) {
    return at::native::cholesky_solve(B, A, upper);
  }
  if (auto X = batched::fold_cholesky_solve(Level::Kernel, B, A, upper)) {
    return *std::move(X);
  }
  // The CPU's hook is in the op's helper. That of CUDA is not exported.
  if (B.is_cuda()) {
    const Tensor X = B.new_empty({0});
    if (batched::try_cholesky_solve(B, A, upper, X)) {
      return X;
    }
  }
  return at::native::cholesky_solve(B, A, upper);
}

std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> linalg_lstsq_out(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    Tensor& X,
    Tensor& residuals,
    Tensor& rank,
    Tensor& singular_values) {
  if (is_on() &&
      (batched::try_fold_lstsq(
           A, B, rcond, driver, X, residuals, rank, singular_values) ||
       batched::try_lstsq(
           A, B, rcond, driver, X, residuals, rank, singular_values))) {
    return {X, residuals, rank, singular_values};
  }
  return at::native::linalg_lstsq_out(
      A, B, rcond, driver, X, residuals, rank, singular_values);
}

bool try_triangular_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unit,
    const Tensor& X,
    const Tensor& A_copy) {
  return batched::try_fold_triangular_solve(
             B, A, upper, transpose, unit, X, A_copy) ||
      batched::try_triangular_solve(B, A, upper, transpose, unit, X, A_copy);
}

const Installer solver_installer([] {
  torch::Library& composite =
      library_for(DispatchKey::CompositeImplicitAutograd);
  composite.impl("linalg_solve_ex", TORCH_FN(linalg_solve_ex));
  composite.impl("linalg_solve_ex.out", TORCH_FN(linalg_solve_ex_out));

  const Devices devices;
  devices.impl("linalg_solve_triangular", TORCH_FN(linalg_solve_triangular));
  devices.impl(
      "linalg_solve_triangular.out", TORCH_FN(linalg_solve_triangular_out));
  devices.impl("cholesky_solve", TORCH_FN(cholesky_solve));
  devices.impl("linalg_lstsq.out", TORCH_FN(linalg_lstsq_out));
  HOOK(devices, triangular_solve, "X", 2, try_triangular_solve);
});

} // namespace
} // namespace aten_overlay
