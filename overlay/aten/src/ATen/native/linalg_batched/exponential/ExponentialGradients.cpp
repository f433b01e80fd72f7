#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/exponential/ExponentialGradients.h>

#include <ATen/native/linalg_batched/autograd/Backward.h>
#include <ATen/native/linalg_batched/exponential/Exponential.h>
#include <ATen/native/linalg_batched/kernels/Exponential.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_matrix_exp.h>
#endif

namespace at::native::batched {
namespace {

// For each matrix, a power of two that is about as large as its 1-norm. It and
// its reciprocal are normal numbers. It is 1 for a matrix of zeros.
Tensor power_of_two_near(const Tensor& M) {
  const Tensor norm =
      M.detach().abs().sum(-2, /*keepdim=*/true).amax(-1, /*keepdim=*/true);
  const double limit = norm.scalar_type() == kFloat ? 126 : 1022;
  return norm.log2()
      .ceil()
      .nan_to_num(/*nan=*/0, /*posinf=*/limit, /*neginf=*/0)
      .clamp(-limit, limit)
      .exp2();
}

struct ExponentialBackward {
  static constexpr const char* kSchema =
      "matrix_exp_backward(Tensor A, Tensor direction, bool adjoint) -> Tensor";
  const Tensor &A, &direction;
  bool adjoint;

  // The exponential of [A E; 0 A] has the derivative along E in the place of E.
  // Its steps are chosen by its norm, and a large E would make it square more
  // often than A can bear. So E is scaled to a norm of about 1.
  Tensor formula() const {
    const c10::SymInt n = A.sym_size(-1);
    const Tensor M = adjoint ? A.mH() : A, scale = power_of_two_near(direction);
    const Tensor blocks = at::cat(
        {at::cat({M, direction.div(scale)}, -1),
         at::constant_pad_nd_symint(M, {n, 0})},
        -2);
    return at::linalg_matrix_exp(blocks)
        .narrow_symint(-2, 0, n)
        .narrow_symint(-1, n, n)
        .mul(scale);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, A, {direction});
  }
  Tensor kernel() const {
    KernelOperands operands(A);
    Tensor result;
    const MatrixBatch along = operands.read(direction);
    lanes_matrix_exp_stub(
        operands.device(),
        operands.read(A).transposed(adjoint),
        /*conjugated=*/adjoint,
        &along,
        operands.write(result, sides_of(A)));
    return result;
  }
  Tensor shapes() const {
    return A;
  }
};

const BackwardOp<ExponentialBackward, decltype(matrix_exp_differential)>
    kMatrixExpBackward([](Op& op) {
      describe_exponential(op);
      op.least_batch = fewest_unlike_formula;
    });

} // namespace

Tensor matrix_exp_differential(
    const Tensor& A,
    const Tensor& direction,
    bool adjoint) {
  if (!direction.defined() || A.sym_numel() == 0) {
    return direction.defined() ? direction.clone() : direction;
  }
  if (isReducedFloatingType(A.scalar_type())) {
    return kMatrixExpBackward(A.to(kFloat), direction.to(kFloat), adjoint)
        .to(A.scalar_type());
  }
  return kMatrixExpBackward(A, direction, adjoint);
}

} // namespace at::native::batched
