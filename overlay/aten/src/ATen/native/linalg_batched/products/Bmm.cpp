#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/products/Bmm.h>

#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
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
  if (shape.fits_tiles()) {
    problem.tiling = bmm_tiling(A, B);
  }
  if (!forces_tiles()) {
    problem.obstacle = bmm_obstacle(A, B);
  }
  return problem;
}

bool has_product_kernel(const Tensor& A) {
  const ScalarType dtype = A.scalar_type();
  return has_kernels(dtype) ||
      (A.is_cpu() && (dtype == kBFloat16 || dtype == kHalf));
}

// With an alpha of zero, there is no product to compute.
bool has_kernel(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha) {
  return has_product_kernel(A) && A.dtype() == B.dtype() &&
      alpha.toComplexDouble() != 0.0 &&
      (A.is_complex() || !(alpha.isComplex() || beta.isComplex()));
}

bool has_dense_rows(const MatrixBatch& C) {
  return C.cols == 1 || C.col_stride == 1;
}

// The operand as it lies in memory. Tiles conjugate what they read of it.
Tensor stored(const Tensor& operand) {
  return operand.is_conj() ? operand.conj() : operand;
}

const char*
obstacle_in_tensors(const Tensor& A, const Tensor& B, const Tensor& C) {
  const Tensor left = stored(A), right = stored(B);
  return find_obstacle({left, right}, {C});
}

// Rounds alpha or beta to the dtype of the sums. Like the op's own kernel, this
// raises an error if the number is too large for it.
c10::complex<double> rounded(const Scalar& number, ScalarType dtype) {
  return AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      toOpMathType(dtype), "rounded", [&] {
        return c10::complex<double>(number.to<scalar_t>());
      });
}

// Whether tiles had better work on the transpose of the product.
bool turns(const TiledProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  // A column is better seen as a row if the registers can then run along it.
  const bool is_column =
      C.cols == 1 && C.rows > 4 && C.row_stride == 1 && A.row_stride == 1;
  // A row is better seen as a column if that spares gathering a large B.
  const bool is_row = C.rows == 1 && B.col_stride != 1 &&
      product.summation != Summation::Dots && B.rows * B.cols > kFewGathered;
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
  const TiledProduct product{
      input(A, 2, shape),
      input(B, 2, shape),
      output(C, 2, shape),
      A.is_conj(),
      B.is_conj(),
      old_share,
      new_share,
      summation_for(A, B),
      own_threads(ProductShape(A, B), c10::multiply_integers(shape))};
  const MatrixBatch& result = product.C;
  if (may_meet(product.A, result) || may_meet(product.B, result)) {
    multiply(route, apart_from(A, {C}), apart_from(B, {C}), beta, alpha, C);
  } else if (route == Route::Lanes && (A.is_conj() || B.is_conj())) {
    multiply(route, A.resolve_conj(), B.resolve_conj(), beta, alpha, C);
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
  return has_product_kernel(A) &&
      peek_route(bmm_problem(A, B, batch)) != Route::Stock;
}

bool rounds_alike_with_more_rows(
    const Tensor& A,
    const Tensor& B,
    int64_t batch) {
  const ProductShape shape(A, B);
  // More rows would end the scalar loop, beyond which only these stay as they
  // are.
  const bool is_thin = shape.has_few_columns() &&
      (has_weak_blas() || std::max(shape.k, shape.n) <= 8);
  return !shape.has_few_rows() && (is_thin || !shape.is_scalar_loop()) &&
      !A.is_complex() && takes_bmm(A, B, batch);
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
  if (!problem.obstacle && A.is_cpu() && !forces_tiles()) {
    problem.obstacle = alpha_obstacle(A, B, alpha);
  }
  if (!problem.obstacle) {
    problem.obstacle = obstacle_in_tensors(A, B, C);
  }
  Route route = Route::Tiled;
  if (isReducedFloatingType(problem.dtype) &&
      peek_route(problem) == Route::Lanes) {
    record_route(problem, route, "only tiles take 16-bit products");
  } else {
    route = choose_route(problem);
  }
  if (route == Route::Stock) {
    return false;
  }
  multiply(route, A, B, beta, alpha, C);
  return true;
}

bool may_tile_mm(const Tensor& A, const Tensor& B) {
  return A.dim() == 2 && B.dim() == 2 && ProductShape(A, B).fits_tiles() &&
      has_product_kernel(A) && is_plain_cpu(stored(A)) &&
      is_plain_cpu(stored(B));
}

bool try_mm(
    const Tensor& addend,
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // Large products are neither slowed nor counted.
  if (!may_tile_mm(A, B) || !has_kernel(A, B, beta, alpha) ||
      C.dtype() != A.dtype() || addend.dtype() != A.dtype()) {
    return false;
  }
  const ProductShape shape(A, B);
  Problem problem{
      &kMm, A.scalar_type(), 1, shape.m, std::max(shape.k, shape.n)};
  problem.tiling = Tiling::BeatsLanes;
  if (const char* obstacle = forces_tiles() ? nullptr : mm_obstacle(A, B)) {
    problem.obstacle = obstacle;
    choose_route(problem);
    return false;
  }
  problem.obstacle = obstacle_in_tensors(A, B, C);
  const bool is_apart = !addend.is_same(C),
             copies = is_apart && beta.toComplexDouble() != 0.0;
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
