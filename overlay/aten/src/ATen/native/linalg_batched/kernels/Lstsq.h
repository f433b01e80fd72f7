#pragma once

#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <optional>

// The arguments of lstsq's kernel, which runs on the CPU only. Its body is in
// LstsqWork.h.

namespace at::native {
namespace batched {

// The arguments and results of lstsq, which all have one batch shape. The
// solution is NaN if its matrix or its right-hand side is not finite. Such a
// matrix also has NaN for its singular values, and rank 0.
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

using lstsq_fn =
    void (*)(const MatrixBatch& A, const LeastSquares&, int64_t sweeps);

} // namespace batched

DECLARE_DISPATCH(batched::lstsq_fn, lanes_lstsq_stub)

} // namespace at::native
