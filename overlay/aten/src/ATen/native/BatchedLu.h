#pragma once

#include <ATen/core/Tensor.h>

// The hooks of the LU family: see Note [Batched linalg routes]. Each takes the
// arguments of its structured kernel, after the meta function has checked them
// and made the outputs, and returns whether it has done the kernel's work.
//
// use_A_T says that the hidden LU output is to be that of A^T, as the op's
// derivative expects for some layouts of a real A.

namespace at::native::batched {

// For _linalg_check_errors: whether `info` is known to report no failure. Its
// own scan takes longer than the factorization of a small matrix.
bool all_succeeded(const Tensor& info);

bool try_lu_factor(const Tensor& A, bool pivot, bool check_errors, const Tensor& LU, const Tensor& pivots, const Tensor& info);

bool try_lu(const Tensor& A, bool pivot, const Tensor& P, const Tensor& L, const Tensor& U);

bool try_lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left, bool adjoint, const Tensor& X);

bool try_solve(bool use_A_T, const Tensor& A, const Tensor& B, bool left, bool check_errors, const Tensor& X, const Tensor& LU, const Tensor& pivots, const Tensor& info);

bool try_inv(const Tensor& A, bool check_errors, const Tensor& X, const Tensor& info);

bool try_det(bool use_A_T, const Tensor& A, const Tensor& det, const Tensor& LU, const Tensor& pivots);

bool try_slogdet(bool use_A_T, const Tensor& A, const Tensor& sign, const Tensor& logabsdet, const Tensor& LU, const Tensor& pivots);

} // namespace at::native::batched
