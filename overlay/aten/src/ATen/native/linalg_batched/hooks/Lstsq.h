#pragma once

#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <optional>
#include <string_view>

// The hook and the kernels of lstsq: see Note [Batched linalg routes].

namespace at::native {
namespace batched {

bool try_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    const Tensor& solution,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values);

// All have one batch shape. A matrix or a right-hand side that is not finite
// gets NaN. Such a matrix also has NaN for its singular values, and rank 0.
struct LeastSquares {
  LapackLstsqDriverType driver;
  double rcond;
  MatrixBatch B;
  // Column-major, and has room for max(m, n) rows.
  MatrixBatch X;
  MatrixBatch rank, info;
  // A row, with the squared norm of what lies outside the range of a tall A.
  std::optional<MatrixBatch> residuals;
  // For gelsd and gelss.
  std::optional<MatrixBatch> singular_values;
};

using lstsq_fn = void (*)(const MatrixBatch& A, const LeastSquares&);

// The LAPACK route.
void lstsq_lapack(const MatrixBatch& A, const LeastSquares&, double flops);
void lstsq_lapack_one(const MatrixBatch& A, const LeastSquares&, int64_t index);

} // namespace batched

DECLARE_DISPATCH(batched::lstsq_fn, lanes_lstsq_stub)

} // namespace at::native
