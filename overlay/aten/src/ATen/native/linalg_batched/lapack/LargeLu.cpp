#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lapack/LargeLu.h>

#include <ATen/Context.h>
#include <ATen/Dispatch.h>
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_solve_triangular.h>
#endif

#include <numeric>

namespace at::native::batched {
namespace {

double flops(const MatrixBatch& A, int64_t third_side) {
  return (isComplexType(A.dtype) ? 4.0 : 1.0) * A.rows * A.cols * third_side;
}

// Calls f(i, matrix) for each matrix, over threads. The matrix is not copied,
// and its entries are plain numbers that stand for one lane.
template <typename F>
void for_each_in_place(const Tensor& tensor, const F& f) {
  const MatrixBatch A = output(tensor, 2, batch_shape(tensor));
  with_scalar_lanes(A.dtype, [&](auto entry) {
    using E = decltype(entry);
    const Workload work{
        A.count,
        /*nanoseconds_each=*/0.5 * flops(A, std::min(A.rows, A.cols)),
        /*gain=*/1,
        threads_for_elements(tensor.numel())};
    share_out(work, [&](int64_t begin, int64_t end) {
      for (const auto i : c10::irange(begin, end)) {
        f(i, Matrix<E>{A.matrix<E>(i), A.rows, A.cols, A.col_stride});
      }
    });
  });
}

// Halves the columns, so that nearly all the work is matrix products. Only the
// narrow panels divide, so zero pivots have the effect that they have in lanes.
void factor_recursively(const Tensor& A) {
  constexpr int64_t kPanel = 8;
  const int64_t m = A.size(-2), n = A.size(-1);
  if (std::min(m, n) <= kPanel) {
    for_each_in_place(A, [](int64_t, auto panel) {
      real_t<std::remove_pointer_t<decltype(panel.data)>> pivots[kPanel];
      lu_factor(panel, pivots, Pivoting::None, /*tick=*/[] {});
    });
    return;
  }
  const int64_t half = std::min(m, n) / 2;
  const Tensor left = A.narrow(-1, 0, half),
               right = A.narrow(-1, half, n - half);
  factor_recursively(left);
  const Tensor U12 = at::linalg_solve_triangular(
      left.narrow(-2, 0, half),
      right.narrow(-2, 0, half),
      /*upper=*/false,
      /*left=*/true,
      /*unitriangular=*/true);
  right.narrow(-2, 0, half).copy_(U12);
  const Tensor A22 = right.narrow(-2, half, m - half);
  A22.mT().baddbmm_(
      U12.mT(), left.narrow(-2, half, m - half).mT(), /*beta=*/1, /*alpha=*/-1);
  factor_recursively(A22);
}

bool pivots_in_range(const Tensor& pivots) {
  const int* data = pivots.const_data_ptr<int>();
  const int64_t n = pivots.size(-1);
  return std::all_of(
      data, data + pivots.numel(), [n](int p) { return 1 <= p && p <= n; });
}

} // namespace

void lu_factor_blocked(
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  const NoTF32Guard disable_tf32;
  if (A.const_data_ptr() != LU.const_data_ptr()) {
    LU.copy_(A);
  }
  factor_recursively(LU.view({-1, LU.size(-2), LU.size(-1)}));
  int* const pivots_data = pivots.mutable_data_ptr<int>();
  int* const info_data = info.mutable_data_ptr<int>();
  const int64_t steps = pivots.size(-1);
  for_each_in_place(LU, [&](int64_t i, auto factors) {
    std::iota(pivots_data + i * steps, pivots_data + (i + 1) * steps, 1);
    info_data[i] = static_cast<int>(first_zero_on_diagonal(factors));
  });
}

void lu_factor_lapack(
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
#if AT_BUILD_WITH_LAPACK()
  const IntArrayRef shape = batch_shape(LU);
  const MatrixBatch source = input(A, 2, shape), factors = output(LU, 2, shape);
  const MatrixBatch P = output(pivots, 1, shape),
                    status = output(info, 0, shape);
  const auto m = c10::checked_convert<int>(source.rows, "int");
  const auto n = c10::checked_convert<int>(source.cols, "int");
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(source.dtype, "lu_factor_lapack", [&] {
    for_each_matrix(
        source.count, flops(source, std::min(m, n)) * 2 / 3, [&](int64_t i) {
          scalar_t* const matrix = factors.matrix<scalar_t>(i);
          if (source.data != factors.data) {
            copy_column_major(source, i, matrix, m);
          }
          lapackLu<scalar_t>(
              m, n, matrix, m, P.matrix<int>(i), status.matrix<int>(i));
        });
  });
#else
  TORCH_INTERNAL_ASSERT(false, "The LAPACK route needs LAPACK");
#endif
}

bool lu_solve_lapack(
    const Tensor& LU,
    const Tensor& pivots,
    bool adjoint,
    const Tensor& X) {
#if AT_BUILD_WITH_LAPACK()
  const Tensor dense_pivots = pivots.contiguous();
  if (!pivots_in_range(dense_pivots)) {
    return false;
  }
  const auto n = c10::checked_convert<int>(LU.size(-1), "int");
  const auto k = c10::checked_convert<int>(X.size(-1), "int");
  const bool column_major = LU.stride(-2) == 1 && LU.stride(-1) == n;
  const Tensor dense_LU = column_major ? LU : LU.mT().contiguous().mT();
  const IntArrayRef shape = batch_shape(X);
  const MatrixBatch A = input(dense_LU, 2, shape),
                    P = input(dense_pivots, 1, shape), B = output(X, 2, shape);
  const char trans = !adjoint ? 'N' : LU.is_complex() ? 'C' : 'T';
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(A.dtype, "lu_solve_lapack", [&] {
    const auto solve = [&](int64_t i) {
      int info = 0;
      lapackLuSolve<scalar_t>(
          trans,
          n,
          k,
          A.matrix<scalar_t>(i),
          n,
          P.matrix<int>(i),
          B.matrix<scalar_t>(i),
          n,
          &info);
      TORCH_INTERNAL_ASSERT_DEBUG_ONLY(info == 0);
    };
    for_each_matrix(
        B.count, 2 * flops(A, k), solve, threads_for_elements(X.numel()));
  });
  return true;
#else
  TORCH_INTERNAL_ASSERT(false, "The LAPACK route needs LAPACK");
#endif
}

} // namespace at::native::batched
