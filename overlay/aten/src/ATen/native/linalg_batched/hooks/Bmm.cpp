#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Bmm.h>

#include <ATen/ExpandUtils.h>
#include <ATen/native/linalg_batched/hooks/ProductTiling.h>
#include <ATen/native/linalg_batched/kernels/Bmm.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

namespace at::native {

DEFINE_DISPATCH(lanes_bmm_stub);
DEFINE_DISPATCH(tiled_product_stub);

namespace batched {
namespace {

// MKL's small products are faster on Intel's processors. These are the largest
// sides at which lanes still beat them on two cores of a Xeon with AVX-512:
//   aten-overlay bench --ops bmm baddbmm --sizes 7-16 --route lanes
int64_t largest_side_on_intel(ScalarType dtype) {
  return dtype == kFloat       ? 12
      : dtype == kDouble       ? 8
      : dtype == kComplexFloat ? 13
                               : 11;
}

const Op& kBmm = declare("bmm", [](Op& op) {
  op.lane_cost = {7.5, 12, /*fewest=*/9};
  op.longest_side = 16;
  op.least_batch = [](const Problem& problem) {
    const bool loses =
        size_of(problem) > largest_side_on_intel(problem.dtype) &&
        has_mkl_on_intel();
    return loses ? kNever : 1;
  };
  op.fallback = Fallback::OwnKernel;
});

const Op& kMm =
    declare("mm", [](Op& op) { op.fallback = Fallback::OwnKernel; });

ProductShape shape_of_product(const Tensor& A, const Tensor& B) {
  return {A.size(-2), A.size(-1), B.size(-1)};
}

Problem bmm_problem(const Tensor& A, const Tensor& B, int64_t batch) {
  const ProductShape shape = shape_of_product(A, B);
  Problem problem{
      &kBmm, A.scalar_type(), batch, shape.m, std::max(shape.k, shape.n)};
  problem.tiling = bmm_tiling(A, B, batch, shape);
  return problem;
}

bool has_kernel(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha) {
  return has_kernels(A.scalar_type()) && A.dtype() == B.dtype() &&
      (A.is_complex() || !(alpha.isComplex() || beta.isComplex()));
}

bool has_dense_rows(const MatrixBatch& C) {
  return C.cols == 1 || C.col_stride == 1;
}

// Returns the product, or its transpose, with dense rows in the result.
std::optional<RealProduct> oriented(RealProduct product) {
  auto& [A, B, C, beta, alpha] = product;
  // A column is better seen as a row if the registers can then run along it.
  const bool turns = !has_dense_rows(C) ||
      (C.cols == 1 && C.rows > 1 && C.row_stride == 1 && A.row_stride == 1);
  if (turns) {
    product = {B.transposed(), A.transposed(), C.transposed(), beta, alpha};
  }
  return has_dense_rows(C) ? std::optional(product) : std::nullopt;
}

void multiply(
    Route route,
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // As in BLAS, an operand whose share is zero is not read, and may hold NaN.
  if (alpha.toComplexDouble() == 0.0) {
    beta.toComplexDouble() == 0.0 ? C.zero_() : C.mul_(beta);
    return;
  }
  const Tensor A_ = apart_from(A.is_conj() ? A.resolve_conj() : A, {C}),
               B_ = apart_from(B.is_conj() ? B.resolve_conj() : B, {C});
  const IntArrayRef shape = batch_shape(C);
  const MatrixBatch left = input(A_, 2, shape), right = input(B_, 2, shape),
                    result = output(C, 2, shape);
  if (route == Route::Lanes) {
    lanes_bmm_stub(
        kCPU,
        left,
        right,
        beta.toComplexDouble(),
        alpha.toComplexDouble(),
        result);
  } else if (
      const auto product =
          oriented({left, right, result, beta.toDouble(), alpha.toDouble()})) {
    tiled_product_stub(kCPU, *product);
  } else {
    const Tensor dense = C.contiguous();
    multiply(route, A_, B_, beta, alpha, dense);
    C.copy_(dense);
  }
}

} // namespace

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
  if (!shape_of_product(A, B).fits_tiles() || !has_kernel(A, B, beta, alpha)) {
    return false;
  }
  // A small product is over in a microsecond. So the tensors are checked for
  // obstacles only once it is known that their sizes would take a kernel.
  Problem problem = bmm_problem(A, B, c10::multiply_integers(batch_shape(C)));
  if (peek_route(problem) != Route::Stock) {
    const Tensor A_plain = A.is_conj() ? A.conj() : A,
                 B_plain = B.is_conj() ? B.conj() : B;
    problem.obstacle = find_obstacle({A_plain, B_plain}, {C});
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
  const ProductShape shape = shape_of_product(A, B);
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
  Problem problem{
      &kMm, A.scalar_type(), 1, A.size(0), std::max(B.size(0), B.size(1))};
  problem.tiling = Tiling::BeatsLanes;
  problem.obstacle = find_obstacle({A, B}, {C});
  const bool copies = beta.toDouble() != 0 && !addend.is_same(C);
  if (!is_expandable_to(addend.sizes(), C.sizes())) {
    problem.obstacle = "the addend does not fit the output";
  } else if (copies && (may_overlap(A, C) || may_overlap(B, C))) {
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
