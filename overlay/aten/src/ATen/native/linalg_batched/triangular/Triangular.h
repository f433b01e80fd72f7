#pragma once

#include <ATen/native/linalg_batched/folding/Level.h>

// The hooks of triangular solves: see
// Note [Batched linalg routes].

namespace at::native::batched {

bool try_solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular,
    const Tensor& X);

bool try_triangular_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular,
    const Tensor& X,
    const Tensor& A_copy);

// For these two, see Note [Fold functions].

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

} // namespace at::native::batched
