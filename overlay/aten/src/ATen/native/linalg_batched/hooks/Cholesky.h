#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// The hooks and lane kernels of the Cholesky family: see
// Note [Batched linalg routes].

namespace at::native {
namespace batched {

bool try_cholesky(
    const Tensor& A,
    bool upper,
    bool check_errors,
    const Tensor& L,
    const Tensor& info);

// B and A have one batch shape. X is empty, and is resized on success.
TORCH_API bool try_cholesky_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    const Tensor& X);

bool try_cholesky_inverse(const Tensor& A, bool upper, const Tensor& X);

// The CPU kernel's info for a factor with Inf on its diagonal. Whether that is
// a failure differs between LAPACKs: see Note [Rescuing a matrix].
constexpr int kInfiniteDiagonal = -1;

// The first and last take lower triangles.
using cholesky_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info);
using cholesky_solve_fn = void (*)(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& B,
    const MatrixBatch& X);
using cholesky_inverse_fn = void (*)(
    const MatrixBatch& L,
    const MatrixBatch& X,
    const MatrixBatch& info);

} // namespace batched

DECLARE_DISPATCH(batched::cholesky_fn, lanes_cholesky_stub)
DECLARE_DISPATCH(batched::cholesky_solve_fn, lanes_cholesky_solve_stub)
DECLARE_DISPATCH(batched::cholesky_inverse_fn, lanes_cholesky_inverse_stub)

} // namespace at::native
