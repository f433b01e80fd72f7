#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/products/Bmm.h>

#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>
#include <ATen/native/linalg_batched/kernels/Bmm.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>
#include <ATen/native/linalg_batched/routing/Problem.h>
#include <ATen/native/linalg_batched/routing/ProductTiling.h>

namespace at::native {

DEFINE_DISPATCH(lanes_bmm_stub);
DEFINE_DISPATCH(tiled_product_stub);

namespace batched {
namespace {

const Op& kBmm = declare("bmm", [](Op& op) {
  op.alias = "baddbmm";
  op.lane_cost = {7.5, 12, /*fewest=*/9};
  op.longest_side = 16;
  op.gpu.side = 16;
  op.gpu.square_bytes = 2048;
  op.fallback = Fallback::OwnKernel;
});

const Op& kMm = declare("mm", [](Op& op) {
  op.alias = "addmm";
  op.fallback = Fallback::OwnKernel;
});

// See Note [Products that ignore their neighbours].
Problem bmm_problem(const Tensor& A, const Tensor& B, int64_t batch) {
  const ProductShape shape(A, B);
  Problem problem{
      &kBmm, A.scalar_type(), batch, shape.m, std::max(shape.k, shape.n)};
  problem.on_gpu = A.is_cuda();
  if (problem.on_gpu) {
    if (batch == 1 && !forces_tiles()) {
      problem.obstacle = "a single product has the bits of mm";
    }
    return problem;
  }
  if (!A.is_complex()) {
    problem.tiling = bmm_tiling(A, B);
  }
  const bool may_take = A.is_complex()
      ? kKnowsRoundingOfAten && shape.is_scalar_loop()
      : problem.tiling > Tiling::Slow;
  if (!may_take && !forces_tiles()) {
    problem.obstacle = "products of this shape are left to the BLAS";
  }
  return problem;
}

// With an alpha of zero, there is no product to compute.
bool has_kernel(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha) {
  return has_kernels(A.scalar_type()) && A.dtype() == B.dtype() &&
      alpha.toComplexDouble() != 0.0 &&
      (A.is_complex() || !(alpha.isComplex() || beta.isComplex()));
}

bool has_dense_rows(const MatrixBatch& C) {
  return C.cols == 1 || C.col_stride == 1;
}

// Rounds alpha or beta to the dtype. Like the op's own kernel, this raises an
// error if the number is too large for it.
c10::complex<double> rounded(const Scalar& number, ScalarType dtype) {
  return AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(dtype, "rounded", [&] {
    return c10::complex<double>(number.to<scalar_t>());
  });
}

// Whether tiles had better work on the transpose of the product.
bool turns(const RealProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  // A column is better seen as a row if the registers can then run along it.
  const bool is_column =
      C.cols == 1 && C.rows > 4 && C.row_stride == 1 && A.row_stride == 1;
  // A row is better seen as a column if that spares gathering a large B.
  const bool is_row = C.rows == 1 && B.col_stride != 1 && !product.by_dots &&
      B.rows * B.cols > kFewGathered;
  return is_column || is_row || !has_dense_rows(C);
}

// As may_overlap(), for operands that are described already.
bool may_meet(const MatrixBatch& a, const MatrixBatch& b) {
  const auto starts_in = [](const MatrixBatch& x, const MatrixBatch& y) {
    const uintptr_t distance = reinterpret_cast<uintptr_t>(x.data) -
        reinterpret_cast<uintptr_t>(y.data);
    return distance < y.span() * elementSize(y.dtype);
  };
  return starts_in(a, b) || starts_in(b, a);
}

void multiply(
    Route route,
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  const c10::complex<double> new_share = rounded(alpha, A.scalar_type()),
                             old_share = rounded(beta, A.scalar_type());
  const IntArrayRef shape = batch_shape(C);
  const RealProduct product{
      input(A, 2, shape),
      input(B, 2, shape),
      output(C, 2, shape),
      old_share.real(),
      new_share.real(),
      prefers_dots(A, B),
      own_threads(ProductShape(A, B), c10::multiply_integers(shape))};
  const MatrixBatch& result = product.C;
  if (may_meet(product.A, result) || may_meet(product.B, result)) {
    multiply(route, apart_from(A, {C}), apart_from(B, {C}), beta, alpha, C);
  } else if (route == Route::Lanes) {
    lanes_bmm_stub(
        C.device().type(), product.A, product.B, old_share, new_share, result);
  } else if (!turns(product)) {
    tiled_product_stub(kCPU, product);
  } else if (has_dense_rows(result.transposed())) {
    tiled_product_stub(kCPU, product.transposed());
  } else {
    const Tensor dense = C.contiguous();
    multiply(route, A, B, beta, alpha, dense);
    C.copy_(dense);
  }
}

} // namespace

bool may_take_bmm(const Tensor& A, const Tensor& B) {
  const ProductShape shape(A, B);
  return A.is_cuda() ? std::max({shape.m, shape.k, shape.n}) <= kBmm.gpu.side
                     : shape.fits_tiles();
}

bool takes_bmm(const Tensor& A, const Tensor& B, int64_t batch) {
  return has_kernels(A.scalar_type()) &&
      peek_route(bmm_problem(A, B, batch)) != Route::Stock;
}

bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // Large products are neither slowed nor counted.
  if (!may_take_bmm(A, B) || !has_kernel(A, B, beta, alpha)) {
    return false;
  }
  Problem problem = bmm_problem(A, B, c10::multiply_integers(batch_shape(C)));
  if ((A.is_conj() || B.is_conj()) && peek_route(problem) != Route::Stock) {
    return try_bmm(A.resolve_conj(), B.resolve_conj(), beta, alpha, C);
  }
  if (!problem.obstacle) {
    problem.obstacle = find_obstacle({A, B}, {C});
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  multiply(route, A, B, beta, alpha, C);
  return true;
}

bool may_tile_mm(const Tensor& A, const Tensor& B) {
  if (A.dim() != 2 || B.dim() != 2 || !is_plain_cpu(A) || !is_plain_cpu(B) ||
      A.is_complex()) {
    return false;
  }
  const ProductShape shape(A, B);
  return mm_gains_from_tiles(shape) || (forces_tiles() && shape.fits_tiles());
}

bool try_mm(
    const Tensor& addend,
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // Other products are neither slowed nor counted.
  if (!may_tile_mm(A, B) || !has_kernel(A, B, beta, alpha) ||
      C.dtype() != A.dtype() || addend.dtype() != A.dtype()) {
    return false;
  }
  const ProductShape shape(A, B);
  Problem problem{
      &kMm, A.scalar_type(), 1, shape.m, std::max(shape.k, shape.n)};
  problem.tiling = Tiling::BeatsLanes;
  problem.obstacle = find_obstacle({A, B}, {C});
  const bool is_apart = !addend.is_same(C),
             copies = is_apart && beta.toDouble() != 0;
  if (is_apart && !is_expandable_to(addend.sizes(), C.sizes())) {
    problem.obstacle = "the addend does not fit the output";
  } else if (
      copies &&
      (may_overlap(addend, C) || may_overlap(A, C) || may_overlap(B, C))) {
    problem.obstacle = "the output lies on an input";
  }
  if (choose_route(problem) != Route::Tiled) {
    return false;
  }
  if (copies) {
    C.copy_(addend);
  }
  multiply(Route::Tiled, A, B, beta, alpha, C);
  return true;
}

} // namespace batched
} // namespace at::native
