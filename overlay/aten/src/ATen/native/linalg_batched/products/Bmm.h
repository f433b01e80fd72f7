#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Scalar.h>

// The hooks of products: see Note [Batched linalg routes]. Each computes
// C := beta C + alpha A B, where C is not read if beta is zero.

namespace at::native::batched {

// A and B broadcast to the batch of C, which may have any number of dimensions.
TORCH_API bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C);

// A quick test for try_bmm, which large products fail.
bool may_take_bmm(const Tensor& A, const Tensor& B);

// Whether try_bmm would take a product of these shapes.
bool takes_bmm(const Tensor& A, const Tensor& B, int64_t batch);

// Whether try_bmm would take a product and round it alike, however many more
// rows A had.
bool rounds_alike_with_more_rows(
    const Tensor& A,
    const Tensor& B,
    int64_t batch);

// A quick test for try_mm, which large products fail.
bool may_tile_mm(const Tensor& A, const Tensor& B);

// For the thin products into which matmul folds a batch times one matrix. C
// starts as `addend`.
bool try_mm(
    const Tensor& addend,
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C);

} // namespace at::native::batched
