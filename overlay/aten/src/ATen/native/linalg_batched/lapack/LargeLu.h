#pragma once

#include <ATen/core/Tensor.h>

// The routes of the LU family for matrices of any size. Outputs have the
// strides that the ops' meta functions ask for, and are not empty.

namespace at::native::batched {

// A may be LU itself, but does not overlap it in any other way.
void lu_factor_lapack(
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info);
void lu_factor_blocked(
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info);

// X := inv(A) X, or inv(A^H) X. The factors broadcast to X's batch. Returns
// false, with X as it was, if a pivot is out of range.
bool lu_solve_lapack(
    const Tensor& LU,
    const Tensor& pivots,
    bool adjoint,
    const Tensor& X);

} // namespace at::native::batched
