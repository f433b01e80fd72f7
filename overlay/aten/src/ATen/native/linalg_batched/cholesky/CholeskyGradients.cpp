#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/cholesky/CholeskyGradients.h>

#include <ATen/native/linalg_batched/autograd/SystemGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_solve_triangular.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_cholesky_backward_stub);

namespace batched {
namespace {

struct CholeskyBackward {
  static constexpr const char* kSchema =
      "cholesky_backward(Tensor gL, Tensor L, bool upper) -> Tensor";
  const Tensor &gL, &L;
  bool upper;

  // With the lower factor F, 2 F^H gA F is the matrix that mirrors the lower
  // triangle of F^H gF.
  Tensor formula() const {
    const Tensor F = upper ? L.mH() : L, Fh = upper ? L : L.mH();
    Tensor G = Fh.matmul(upper ? gL.mH() : gL).tril();
    G = G.add(G.tril(-1).mH()).mul(0.5);
    G = at::linalg_solve_triangular(Fh, G, /*upper=*/true);
    return at::linalg_solve_triangular(F, G, /*upper=*/false, /*left=*/false);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, L, {gL});
  }
  Tensor kernel() const {
    KernelOperands operands(L);
    Tensor gA;
    // The transpose of an upper factor is the lower factor of conj(A).
    lanes_cholesky_backward_stub(
        operands.device(),
        operands.read(L).transposed(upper),
        operands.read(gL).transposed(upper),
        /*conjugated=*/upper,
        operands.write(gA, sides_of(L)));
    return gA;
  }
  Tensor shapes() const {
    return L;
  }
};

struct CholeskySolveBackward {
  static constexpr const char* kSchema =
      "cholesky_solve_backward(Tensor gX, Tensor X, Tensor L, bool upper, "
      "bool[2] wanted) -> (Tensor?, Tensor?)";
  const Tensor &gX, &X, &L;
  bool upper;
  Wanted wanted;

  TwoGradients formula() const {
    const Tensor gB = gX.cholesky_solve(L, upper);
    Tensor G;
    if (wanted[1]) {
      G = negated_product(L, gB, X.mH());
      G = G.add(G.mH());
      G = upper ? L.matmul(G) : G.matmul(L);
    }
    return only(wanted, gB, G);
  }
  // The gradient of B alone is one solve, which has routes of its own.
  auto problem(const Op& op) const {
    return wanted[1] ? backward_problem(op, L, {gX, X}) : std::nullopt;
  }
  TwoGradients kernel() const {
    KernelOperands operands(L);
    SavedSystem system{SavedSystem::Kind::Cholesky};
    system.triangle = upper ? Triangle::Upper : Triangle::Lower;
    auto [gL, gB] = system_gradients(
        operands,
        operands.read(L),
        system,
        gX,
        X,
        /*rank=*/2,
        /*left=*/true,
        {wanted[1], wanted[0]});
    return {std::move(gB), std::move(gL)};
  }
  TwoGradients shapes() const {
    return only(wanted, X, L);
  }
};

const BackwardOp<CholeskyBackward, decltype(cholesky_backward)>
    kCholeskyBackward(describe_backward_op);
const BackwardOp<CholeskySolveBackward, decltype(cholesky_solve_backward)>
    kCholeskySolveBackward(describe_backward_op);

} // namespace

Tensor cholesky_backward(const Tensor& gL, const Tensor& L, bool upper) {
  return gL.defined() ? kCholeskyBackward(gL, L, upper) : Tensor();
}

TwoGradients cholesky_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& L,
    bool upper,
    Wanted wanted) {
  return gX.defined() ? kCholeskySolveBackward(gX, X, L, upper, wanted)
                      : TwoGradients();
}

} // namespace batched
} // namespace at::native
