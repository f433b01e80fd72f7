#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>
#include <tuple>

// The solvers' route for a matrix that many right-hand sides share: see
// Note [Folding a batch into right-hand sides] and Note [Batched linalg
// routes].
//
// Each fold_ function takes the arguments of its op, calls the op again on the
// folded ones, and returns results with the op's own shapes and strides. It
// returns nothing if folding would not pay, or if the arguments are invalid:
// the op then reports that in its own words.

namespace at::native::batched {

// Where a fold runs.
enum class Level {
  Kernel, // below autograd
  Composite, // above it, with derivative formulas that fold by themselves
  Autograd, // above it, with formulas that do not
};

using FourTensors = std::tuple<Tensor, Tensor, Tensor, Tensor>;

// For linalg_solve_ex, which is composite. Further down, _linalg_solve_ex would
// have to return an LU for each copy of an expanded A.
std::optional<std::tuple<Tensor, Tensor>> fold_solve_ex(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors);

std::optional<Tensor> fold_lu_solve(
    Level level,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint);

std::optional<Tensor> fold_solve_triangular(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular);

std::optional<std::tuple<Tensor, Tensor>> fold_triangular_solve(
    Level level,
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular);

std::optional<Tensor>
fold_cholesky_solve(Level level, const Tensor& B, const Tensor& A, bool upper);

std::optional<FourTensors> fold_lstsq(
    Level level,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver);

// For batch rules, where B is vmapped along its first dimension and A is not
// vmapped. That dimension comes first in each result too, except in LU and
// pivots, which lack it, and in those that lstsq leaves empty.

std::optional<FourTensors> fold_vmapped_solve(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors);

std::optional<FourTensors> fold_vmapped_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver);

// For kernels that are given their outputs. Each returns whether it
// has done the kernel's work.

bool try_fold_solve_ex(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& info);

// For _linalg_solve_ex, when an expanded A has a derivative for each copy.
bool try_factor_once(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info);

bool try_fold_lu_solve(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint,
    const Tensor& X);

bool try_fold_solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular,
    const Tensor& X);

bool try_fold_triangular_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular,
    const Tensor& X,
    const Tensor& copy_of_A);

bool try_fold_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X);

bool try_fold_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    const Tensor& X,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values);

} // namespace at::native::batched
