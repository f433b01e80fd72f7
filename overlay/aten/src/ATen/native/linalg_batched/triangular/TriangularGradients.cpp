#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/triangular/TriangularGradients.h>

#include <ATen/native/linalg_batched/autograd/SystemGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_solve_triangular.h>
#endif

namespace at::native::batched {
namespace {

struct SolveTriangularBackward {
  static constexpr const char* kSchema =
      "solve_triangular_backward(Tensor gX, Tensor X, Tensor A, bool upper, "
      "bool left, bool unitriangular, bool[2] wanted) -> (Tensor?, Tensor?)";
  const Tensor &gX, &X, &A;
  bool upper, left, unitriangular;
  Wanted wanted;

  TwoGradients formula() const {
    const Tensor gB =
        at::linalg_solve_triangular(A.mH(), gX, !upper, left, unitriangular);
    Tensor gA;
    if (wanted[0]) {
      gA = left ? negated_product(A, gB, X.mH())
                : negated_product(A, X.mH(), gB);
      const int64_t skipped = unitriangular ? 1 : 0;
      gA = upper ? gA.triu(skipped) : gA.tril(-skipped);
    }
    return only(wanted, gA, gB);
  }
  // The gradient of B alone is one solve, which has routes of its own.
  auto problem(const Op& op) const {
    return wanted[0] ? backward_problem(op, A, {gX, X}) : std::nullopt;
  }
  TwoGradients kernel() const {
    KernelOperands operands(A);
    SavedSystem system{SavedSystem::Kind::Triangular};
    system.triangle = upper == left ? Triangle::Upper : Triangle::Lower;
    system.diagonal = unitriangular ? Diagonal::Unit : Diagonal::Stored;
    return system_gradients(
        operands,
        operands.read(A).transposed(!left),
        system,
        gX,
        X,
        /*rank=*/2,
        left,
        wanted);
  }
  TwoGradients shapes() const {
    return only(wanted, A, X);
  }
};

const BackwardOp<SolveTriangularBackward, decltype(solve_triangular_backward)>
    kSolveTriangularBackward(describe_gradient_by_columns);

} // namespace

TwoGradients solve_triangular_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    bool upper,
    bool left,
    bool unitriangular,
    Wanted wanted) {
  return gX.defined()
      ? kSolveTriangularBackward(gX, X, A, upper, left, unitriangular, wanted)
      : TwoGradients();
}

} // namespace at::native::batched
