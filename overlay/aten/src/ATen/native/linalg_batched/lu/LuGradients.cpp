#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lu/LuGradients.h>

#include <ATen/native/Cofactors.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/linalg_batched/autograd/SystemGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/linalg_lu_solve.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/lu_unpack.h>
#include <ATen/ops/zeros_like.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_system_backward_stub);
DEFINE_DISPATCH(lanes_inv_backward_stub);
DEFINE_DISPATCH(lanes_det_backward_stub);
DEFINE_DISPATCH(lanes_log_det_backward_stub);
DEFINE_DISPATCH(lanes_lu_factor_backward_stub);

namespace batched {
namespace {

// The saved factors have no derivative, so a gradient that may be
// differentiated needs A itself. Any other is not given A, which a compiled
// graph would then have to keep.
Tensor if_differentiated(const Tensor& A) {
  return may_be_differentiated(A) ? A : Tensor();
}

// Solves A^H X = B, or X A^H = B.
Tensor solve_with_adjoint(
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed,
    const Tensor& B,
    bool left) {
  return A.defined()
      ? at::linalg_solve(A.mH(), B, left)
      : at::linalg_lu_solve(LU, pivots, B, left, /*adjoint=*/!transposed);
}

struct SolveBackward {
  static constexpr const char* kSchema =
      "solve_backward(Tensor gX, Tensor X, Tensor? A, Tensor LU, "
      "Tensor pivots, bool transposed, bool left, bool[2] wanted) "
      "-> (Tensor?, Tensor?)";
  const Tensor &gX, &X, &A, &LU, &pivots;
  bool transposed, left;
  Wanted wanted;

  TwoGradients formula() const {
    const bool vectors = linalg_solve_is_vector_rhs(LU, X);
    const Tensor gB = solve_with_adjoint(
        A, LU, pivots, transposed, vectors ? gX.unsqueeze(-1) : gX, left);
    Tensor gA;
    if (wanted[0]) {
      const Tensor Xh = (vectors ? X.unsqueeze(-1) : X).mH();
      gA = left ? negated_product(LU, gB, Xh) : negated_product(LU, Xh, gB);
    }
    return only(wanted, gA, vectors ? gB.squeeze(-1) : gB);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, LU, {gX, X, pivots});
  }
  TwoGradients kernel() const {
    KernelOperands operands(LU);
    return system_gradients(
        operands,
        operands.read(LU),
        {SavedSystem::Kind::Lu, operands.read(pivots), transposed == left},
        gX,
        X,
        /*rank=*/X.dim() - LU.dim() + 2,
        left,
        wanted);
  }
  TwoGradients shapes() const {
    return only(wanted, LU, X);
  }
};

struct InvBackward {
  static constexpr const char* kSchema =
      "inv_backward(Tensor gX, Tensor X) -> Tensor";
  const Tensor &gX, &X;

  Tensor formula() const {
    const Tensor Xh = X.mH();
    return Xh.matmul(gX.matmul(Xh)).neg();
  }
  auto problem(const Op& op) const {
    return backward_problem(op, X, {gX});
  }
  Tensor kernel() const {
    KernelOperands operands(X);
    Tensor gA;
    lanes_inv_backward_stub(
        operands.device(),
        operands.read(X),
        operands.read(gX),
        operands.write(gA, sides_of(X)));
    return gA;
  }
  Tensor shapes() const {
    return X;
  }
};

struct DetBackward {
  static constexpr const char* kSchema =
      "det_backward(Tensor gdet, Tensor det, Tensor? A, Tensor LU, "
      "Tensor pivots, bool transposed) -> Tensor";
  const Tensor &gdet, &det, &A, &LU, &pivots;
  bool transposed;

  Tensor formula() const {
    // The formula for any rank takes far longer than waiting for the device.
    if (det.is_cuda() && !A.defined() && transformed::is_readable(det) &&
        gpu_backend() && gpu_backend()->may_wait() &&
        cofactors::all_are_normal(det)) {
      return cofactors::as_matrix(gdet).mul(
          cofactors::adjugate_by_solve({det, LU, pivots, transposed}).mH());
    }
    return cofactors::gradient(
        gdet, A.defined() ? A : LU, det, LU, pivots, transposed);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, LU, {gdet, det, pivots});
  }
  Tensor kernel() const {
    KernelOperands operands(LU);
    Tensor gA;
    lanes_det_backward_stub(
        operands.device(),
        operands.read(LU),
        operands.read(pivots),
        transposed,
        operands.read(det),
        operands.read(gdet),
        operands.write(gA, sides_of(LU)));
    return gA;
  }
  Tensor shapes() const {
    return LU;
  }
};

// The gradient of log det(A), which is complex if A is.
struct SlogdetBackward {
  static constexpr const char* kSchema =
      "slogdet_backward(Tensor glog, Tensor? A, Tensor LU, Tensor pivots, "
      "bool transposed) -> Tensor";
  const Tensor &glog, &A, &LU, &pivots;
  bool transposed;

  Tensor formula() const {
    // A column-major identity saves the solve a transposing copy.
    const Tensor scaled_identity =
        glog.unsqueeze(-1).expand_as(pivots).diag_embed().mT();
    return solve_with_adjoint(
        A, LU, pivots, transposed, scaled_identity, /*left=*/true);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, LU, {glog, pivots});
  }
  Tensor kernel() const {
    KernelOperands operands(LU);
    Tensor gA;
    lanes_log_det_backward_stub(
        operands.device(),
        operands.read(LU),
        operands.read(pivots),
        transposed,
        operands.read(glog),
        operands.write(gA, sides_of(LU)));
    return gA;
  }
  Tensor shapes() const {
    return LU;
  }
};

struct LuFactorBackward {
  static constexpr const char* kSchema =
      "lu_factor_backward(Tensor gLU, Tensor LU, Tensor pivots, bool pivot) -> "
      "Tensor";
  const Tensor &gLU, &LU, &pivots;
  bool pivot;

  // L^H P^T gA U^H has L^H gLU below its diagonal, and gLU U^H in the rest.
  Tensor formula() const {
    const auto [P, L, U] = at::lu_unpack(
        LU, pivots, /*unpack_data=*/true, /*unpack_pivots=*/pivot);
    Tensor G = L.mH()
                   .matmul(gLU.tril(-1))
                   .tril(-1)
                   .add(gLU.triu().matmul(U.mH()).triu());
    G = at::linalg_solve_triangular(U.mH(), G, /*upper=*/false, /*left=*/false);
    G = at::linalg_solve_triangular(
        L.mH(), G, /*upper=*/true, /*left=*/true, /*unitriangular=*/true);
    return pivot ? P.matmul(G) : G;
  }
  auto problem(const Op& op) const {
    return backward_problem(op, LU, {gLU, pivots});
  }
  Tensor kernel() const {
    KernelOperands operands(LU);
    Tensor gA;
    lanes_lu_factor_backward_stub(
        operands.device(),
        operands.read(LU),
        operands.read_if_defined(pivot ? pivots : Tensor()),
        operands.read(gLU),
        operands.write(gA, sides_of(LU)));
    return gA;
  }
  Tensor shapes() const {
    return LU;
  }
};

const BackwardOp<SolveBackward, decltype(solve_backward)> kSolveBackward(
    describe_gradient_by_columns);
const BackwardOp<InvBackward, decltype(inv_backward)> kInvBackward(
    describe_backward_op);
const BackwardOp<DetBackward, decltype(det_backward)> kDetBackward(
    describe_gradient_by_columns);
const BackwardOp<
    SlogdetBackward,
    Tensor(const Tensor&, const Tensor&, const Tensor&, const Tensor&, bool)>
    kSlogdetBackward(describe_gradient_by_columns);
const BackwardOp<LuFactorBackward, decltype(lu_factor_backward)>
    kLuFactorBackward(describe_backward_op);

} // namespace

TwoGradients solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed,
    bool left,
    Wanted wanted) {
  return gX.defined()
      ? kSolveBackward(
            gX, X, if_differentiated(A), LU, pivots, transposed, left, wanted)
      : TwoGradients();
}

Tensor inv_backward(const Tensor& gX, const Tensor& X) {
  return gX.defined() ? kInvBackward(gX, X) : Tensor();
}

Tensor det_backward(
    const Tensor& gdet,
    const Tensor& det,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed) {
  if (!gdet.defined()) {
    return {};
  }
  return A.sym_numel() == 0
      ? at::zeros_like(A)
      : kDetBackward(gdet, det, if_differentiated(A), LU, pivots, transposed);
}

Tensor slogdet_backward(
    const Tensor& gsign,
    const Tensor& glog,
    const Tensor& sign,
    const Tensor& A,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed) {
  Tensor weights;
  // The phase of a complex determinant is the imaginary part of its logarithm.
  if (LU.is_complex() && gsign.defined()) {
    const Tensor turn = at::imag(gsign.mul(sign.conj()));
    weights = at::complex(glog.defined() ? glog : at::zeros_like(turn), turn);
  } else if (glog.defined()) {
    weights = glog.to(LU.scalar_type());
  } else {
    return {};
  }
  return kSlogdetBackward(
      weights, if_differentiated(A), LU, pivots, transposed);
}

Tensor lu_factor_backward(
    const Tensor& gLU,
    const Tensor& LU,
    const Tensor& pivots,
    bool pivot) {
  return gLU.defined() ? kLuFactorBackward(gLU, LU, pivots, pivot) : Tensor();
}

} // namespace batched
} // namespace at::native
