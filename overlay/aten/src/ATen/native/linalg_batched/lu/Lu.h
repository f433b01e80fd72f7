#pragma once

#include <ATen/native/linalg_batched/folding/Level.h>
#include <ATen/native/linalg_batched/routing/Rescue.h>

#include <optional>
#include <tuple>

// The hooks of the LU family: see Note [Batched linalg routes]. Each takes the
// arguments of its structured kernel, after the meta function has checked them
// and made the outputs, and returns whether it has done the kernel's work.
//
// `transposes` says that the op's own kernel factors A^T if A is real and
// contiguous. The op's derivative relies on that, so the hook's LU and info
// have to be those of A^T as well. inv takes this flag from solve, which it
// calls.

namespace at::native::batched {

extern const Op& kSolve;

inline bool uses_A_T(bool transposes, const Tensor& A) {
  return transposes && A.is_contiguous() && !A.is_complex();
}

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

// See Note [Fold functions].
std::optional<Tensor> fold_lu_solve(
    Level level,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint);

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
