#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Bmm.h>

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/kernels/Bmm.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

namespace at::native {

DEFINE_DISPATCH(lanes_bmm_stub);

namespace batched {
namespace {

constexpr int64_t kMaxProductSize = 16;

bool has_mkl_on_intel() {
#if AT_MKL_ENABLED() && AT_BATCHED_LANES_ENABLED()
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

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
  op.least_batch = [](const Problem& problem) {
    const bool loses =
        size_of(problem) > largest_side_on_intel(problem.dtype) &&
        has_mkl_on_intel();
    return loses ? kNever : 1;
  };
  op.fallback = Fallback::OwnKernel;
});

} // namespace

bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // Most products are not of this kind, and are neither slowed nor counted.
  if (std::max({A.size(1), A.size(2), B.size(2)}) > kMaxProductSize ||
      !has_kernels(A.scalar_type()) || A.dtype() != B.dtype() ||
      (!A.is_complex() && (alpha.isComplex() || beta.isComplex()))) {
    return false;
  }
  // A small product is over in a microsecond. So the tensors are checked for
  // obstacles only once it is known that their sizes would take lanes.
  Problem problem{
      &kBmm,
      A.scalar_type(),
      A.size(0),
      A.size(1),
      std::max(A.size(2), B.size(2))};
  if (peek_route(problem) == Route::Lanes) {
    const Tensor A_plain = A.is_conj() ? A.conj() : A,
                 B_plain = B.is_conj() ? B.conj() : B;
    problem.obstacle = find_obstacle({A_plain, B_plain}, {C});
  }
  if (choose_route(problem) != Route::Lanes) {
    return false;
  }
  // As in BLAS, an operand whose share is zero is not read, and may hold NaN.
  if (alpha.toComplexDouble() == 0.0) {
    beta.toComplexDouble() == 0.0 ? C.zero_() : C.mul_(beta);
    return true;
  }
  const Tensor A_ = apart_from(A.resolve_conj(), {C}),
               B_ = apart_from(B.resolve_conj(), {C});
  const IntArrayRef shape = batch_shape(C);
  lanes_bmm_stub(
      kCPU,
      input(A_, 2, shape),
      input(B_, 2, shape),
      beta.toComplexDouble(),
      alpha.toComplexDouble(),
      output(C, 2, shape));
  return true;
}

} // namespace batched
} // namespace at::native
