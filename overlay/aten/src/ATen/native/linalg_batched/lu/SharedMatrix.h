#pragma once

#include <ATen/native/linalg_batched/folding/Level.h>

#include <string_view>

// The folds that have to run above the kernels, in composite ops and in batch
// rules. See Note [Fold functions].

namespace at::native::batched {

// This folds in the composite linalg_solve_ex, because the kernel below it
// would have to return an LU for each copy of an expanded A.
std::optional<std::tuple<Tensor, Tensor>> fold_solve_ex(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors);

// The same for its out= form. Returns whether it has filled the outputs.
bool try_fold_solve_ex(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& info);

// In the next two, B is vmapped along its first dimension and A is not vmapped.
// The vmapped dimension comes first in the results too. LU, the pivots, and the
// results that lstsq leaves empty do not have it.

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

} // namespace at::native::batched
