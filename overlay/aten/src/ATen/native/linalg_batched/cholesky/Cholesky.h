#pragma once

#include <ATen/native/linalg_batched/folding/Level.h>

// The hooks of the Cholesky family: see
// Note [Batched linalg routes].

namespace at::native::batched {

bool try_cholesky(
    const Tensor& A,
    bool upper,
    bool check_errors,
    const Tensor& L,
    const Tensor& info);

std::optional<Tensor>
try_cholesky_solve(const Tensor& B, const Tensor& A, bool upper);

// See Note [Fold functions].
std::optional<Tensor>
fold_cholesky_solve(Level level, const Tensor& B, const Tensor& A, bool upper);

bool try_cholesky_inverse(const Tensor& A, bool upper, const Tensor& X);

} // namespace at::native::batched
