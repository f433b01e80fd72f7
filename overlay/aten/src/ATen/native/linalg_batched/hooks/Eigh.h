#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <string_view>

// The hook and the lane kernel of eigh: see Note [Batched linalg routes].

namespace at::native {
namespace batched {

bool try_eigh(
    const Tensor& A,
    std::string_view uplo,
    bool compute_v,
    const Tensor& L,
    const Tensor& V);

// The kernel of linalg_eigh_ex, on any device. V may be empty, for values
// alone.
void eigh_ex(
    const Tensor& A,
    std::string_view uplo,
    bool check_errors,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info);

// V is null for the values alone. See Note [Failures of eigh and svd].
using eigh_fn = void (*)(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& L,
    const MatrixBatch* V,
    const MatrixBatch& info);

} // namespace batched

DECLARE_DISPATCH(batched::eigh_fn, lanes_eigh_stub)

} // namespace at::native
