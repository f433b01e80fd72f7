#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/qr/QrGradients.h>

#include <ATen/native/linalg_batched/autograd/Backward.h>
#include <ATen/native/linalg_batched/kernels/QrGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_solve_triangular.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_qr_backward_stub);

namespace batched {
namespace {

struct QrBackward {
  static constexpr const char* kSchema =
      "qr_backward(Tensor? gQ, Tensor? gR, Tensor Q, Tensor R) -> Tensor";
  const Tensor &gQ, &gR, &Q, &R;

  // gA R^H = gQ + Q S, where S is the Hermitian matrix that has the upper
  // triangle of gR R^H - Q^H gQ.
  Tensor formula() const {
    Tensor G = gR.defined() ? gR.matmul(R.mH()) : Tensor();
    if (gQ.defined()) {
      G = G.defined() ? G.sub(Q.mH().matmul(gQ)) : Q.mH().matmul(gQ).neg();
    }
    G = G.triu();
    G = G.add(G.mH());
    G.diagonal(0, -2, -1).mul_(0.5);
    G = Q.matmul(G);
    if (gQ.defined()) {
      G = G.add(gQ);
    }
    return at::linalg_solve_triangular(
        R.mH(), G, /*upper=*/false, /*left=*/false);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, Q, {gQ, gR, R});
  }
  Tensor kernel() const {
    KernelOperands operands(Q);
    Tensor gA;
    lanes_qr_backward_stub(
        operands.device(),
        operands.read(Q),
        operands.read(R),
        operands.read_if_defined(gQ),
        operands.read_if_defined(gR),
        operands.write(gA, sides_of(Q)));
    return gA;
  }
  Tensor shapes() const {
    return Q;
  }
};

const BackwardOp<QrBackward, decltype(qr_backward)> kQrBackward(
    describe_backward_op);

} // namespace

Tensor qr_backward(
    const Tensor& gQ,
    const Tensor& gR,
    const Tensor& Q,
    const Tensor& R) {
  return gQ.defined() || gR.defined() ? kQrBackward(gQ, gR, Q, R) : Tensor();
}

} // namespace batched
} // namespace at::native
