#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lstsq/TallLstsq.h>

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/kernels/TallQr.h>
#include <ATen/native/linalg_batched/lapack/LargeLstsq.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

namespace at::native::batched {
namespace {

// A batch of matrices that owns its memory.
struct Temporary {
  Temporary(int64_t count, int64_t rows, int64_t cols, ScalarType dtype)
      : tensor(at::detail::empty_cpu({count, cols, rows}, dtype)),
        matrices(output(tensor, 2, {count}).transposed()) {}

  Tensor tensor;
  MatrixBatch matrices;
};

MatrixBatch first_rows(const MatrixBatch& batch, int64_t number) {
  return batch.transposed().first_columns(number).transposed();
}

// Turns the results for a scaled A and B into those for the caller's.
void undo_scales(
    const LeastSquares& job,
    const MatrixBatch& of_A,
    const MatrixBatch* of_B) {
  with_scalar_lanes(job.X.dtype, [&](auto entry) {
    using E = decltype(entry);
    using T = real_t<E>;
    for (const auto index : c10::irange(job.X.count)) {
      const T scale = *of_A.matrix<T>(index);
      const Vectors<E> X = columns_of<E>(job.X, index);
      for (const auto j : c10::irange(X.count)) {
        // The ratio of the two may be out of range where the solution is not.
        const T side = of_B ? columns_of<T>(*of_B, index)(0, j) : 1;
        for (int64_t i = 0; i < X.size && side != scale; ++i) {
          X(i, j) = X(i, j) * side / scale;
        }
      }
      if (job.singular_values) {
        columns_of<T>(*job.singular_values, index).multiply(0, scale);
      }
    }
  });
}

// With A = Q R, the solution is that of R X = Q^H B.
void solve_tall(const MatrixBatch& A, const LeastSquares& job) {
  const int64_t count = A.count, n = A.cols, k = job.B.cols;
  const ScalarType real = toRealValueType(A.dtype);
  const Temporary R(count, n, n, A.dtype), of_A(count, 1, 1, real),
      of_B(count, 1, k, real);
  tall_qr_stub(
      kCPU,
      TallQr{
          A,
          R.matrices,
          std::nullopt,
          of_A.matrices,
          TallQr::Sides{job.B, job.X, of_B.matrices, job.residuals}});
  LeastSquares small = job;
  small.B = job.X;
  small.residuals.reset();
  lanes_lstsq_stub(kCPU, R.matrices, small, sweep_limit());
  undo_scales(job, of_A.matrices, &of_B.matrices);
}

// With A^T = Q R, the solution is conj(Q) Y, where Y solves R^T Y = B.
void solve_wide(const MatrixBatch& A, const LeastSquares& job) {
  const int64_t count = A.count, m = A.rows, k = job.B.cols;
  // A column of zeros keeps R^T wide. Lanes then find it factored already, and
  // see the zeros on its diagonal that gels has to report.
  const Temporary R(count, m + 1, m, A.dtype), Y(count, m + 1, k, A.dtype),
      Q(count, A.cols, m, A.dtype), of_A(count, 1, 1, toRealValueType(A.dtype));
  tall_qr_stub(
      kCPU, TallQr{A.transposed(), R.matrices, Q.matrices, of_A.matrices});
  LeastSquares small = job;
  small.X = Y.matrices;
  lanes_lstsq_stub(kCPU, R.matrices.transposed(), small, sweep_limit());
  undo_scales(small, of_A.matrices, /*of_B=*/nullptr);
  Q.tensor.conj_physical_();
  tall_product_stub(kCPU, Q.matrices, first_rows(Y.matrices, m), job.X);
  // What gelsy drops of a deficient matrix depends on the columns that it
  // chooses, and R^T has other columns than A.
  for (int64_t index = 0; index < count; ++index) {
    if (AT_BUILD_WITH_LAPACK() && job.driver == LapackLstsqDriverType::Gelsy &&
        *job.rank.matrix<int>(index) < m) {
      lstsq_lapack_one(A, job, index);
    }
  }
}

} // namespace

void lstsq_in_tiles(const MatrixBatch& A, const LeastSquares& job) {
  if (A.rows > A.cols) {
    solve_tall(A, job);
  } else {
    solve_wide(A, job);
  }
}

} // namespace at::native::batched
