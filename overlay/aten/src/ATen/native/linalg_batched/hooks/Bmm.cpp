#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Bmm.h>

#include <ATen/native/linalg_batched/Operands.h>

namespace at::native {

DEFINE_DISPATCH(lanes_bmm_stub);

namespace batched {

bool try_bmm(
    const Tensor& A,
    const Tensor& B,
    const Scalar& beta,
    const Scalar& alpha,
    const Tensor& C) {
  // Most products are not of this kind, and are neither slowed nor counted.
  if (std::max({A.size(1), A.size(2), B.size(2)}) > kMaxProductSize ||
      dtype_index(A.scalar_type()) < 0 || A.dtype() != B.dtype() ||
      (!A.is_complex() && (alpha.isComplex() || beta.isComplex()))) {
    return false;
  }
  // A small product is over in a microsecond, so the cheap question comes
  // first.
  Problem problem{
      Op::Bmm,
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
