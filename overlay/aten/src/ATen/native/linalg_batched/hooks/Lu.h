#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/native/linalg_batched/Operands.h>

#include <optional>
#include <tuple>

// The hooks of the LU family: see Note [Batched linalg routes]. Each takes the
// arguments of its structured kernel, after the meta function has checked them
// and made the outputs, and returns whether it has done the kernel's work.
//
// `transposes` says that the op factors A^T where A is real and contiguous. Its
// derivative relies on that, so the hidden LU output has to follow, and so has
// info. inv goes by solve.

namespace at::native::batched {

bool try_lu_factor(
    const Tensor& A,
    bool pivot,
    bool check_errors,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info);

bool try_lu(
    const Tensor& A,
    bool pivot,
    const Tensor& P,
    const Tensor& L,
    const Tensor& U);

bool try_lu_solve(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint,
    const Tensor& X);

bool try_solve(
    bool transposes,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info);

bool try_inv(
    bool transposes,
    const Tensor& A,
    bool check_errors,
    const Tensor& X,
    const Tensor& info);

bool try_det(
    bool transposes,
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots);

bool try_slogdet(
    bool transposes,
    const Tensor& A,
    const Tensor& sign,
    const Tensor& logabsdet,
    const Tensor& LU,
    const Tensor& pivots);

// For linalg_det and linalg_slogdet, ahead of autograd. When no derivative can
// be asked for, these save the time and memory of the hidden LU output.
std::optional<Tensor> try_det_alone(bool transposes, const Tensor& A);

std::optional<std::tuple<Tensor, Tensor>> try_slogdet_alone(
    bool transposes,
    const Tensor& A);

} // namespace at::native::batched
