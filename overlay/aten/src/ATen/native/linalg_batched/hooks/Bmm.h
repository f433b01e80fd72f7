#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <c10/core/Scalar.h>

// The hook and the lane kernel of bmm and baddbmm: see
// Note [Batched linalg routes].

namespace at::native {
namespace batched {

constexpr int64_t kMaxProductSize = 16;

// C := beta C + alpha A B, where C is not read if beta is zero.
bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C);

using bmm_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& B,
    c10::complex<double> beta,
    c10::complex<double> alpha,
    const MatrixBatch& C);

} // namespace batched

DECLARE_DISPATCH(batched::bmm_fn, lanes_bmm_stub)

} // namespace at::native
