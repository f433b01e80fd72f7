#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <optional>
#include <string_view>

// The hook and the lane kernel of svd: see Note [Batched linalg routes].

namespace at::native {
namespace batched {

bool try_svd(
    const Tensor& A,
    bool full_matrices,
    bool compute_uv,
    std::optional<std::string_view> driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh);

// The kernel of linalg_svd_ex, on any device.
void svd_ex(
    const Tensor& A,
    bool full_matrices,
    std::optional<std::string_view> driver,
    bool check_errors,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info);

// A = U diag(S) W^T, where A is not wide.
struct SingularVectors {
  MatrixBatch U, W;
  // Whether A is the transpose of the caller's matrix.
  bool transposed;
};
// See Note [Failures of eigh and svd].
using svd_fn = void (*)(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const std::optional<SingularVectors>&,
    const MatrixBatch& info);

} // namespace batched

DECLARE_DISPATCH(batched::svd_fn, lanes_svd_stub)

} // namespace at::native
