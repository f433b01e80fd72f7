#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// The hooks and the lane kernel of triangular solves: see
// Note [Batched linalg routes].

namespace at::native {
namespace batched {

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

struct TriangleFlags {
  bool upper, unit, conjugated;
};
using solve_triangular_fn = void (*)(
    const MatrixBatch& A,
    TriangleFlags,
    const MatrixBatch& B,
    const MatrixBatch& X,
    const MatrixBatch* A_copy);

} // namespace batched

DECLARE_DISPATCH(batched::solve_triangular_fn, lanes_solve_triangular_stub)

} // namespace at::native
