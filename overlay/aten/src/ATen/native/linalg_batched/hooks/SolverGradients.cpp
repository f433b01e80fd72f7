#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/SolverGradients.h>

#include <ATen/native/linalg_batched/hooks/Backward.h>
#include <ATen/native/linalg_batched/kernels/SolverGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_system_backward_stub);
DEFINE_DISPATCH(lanes_inv_backward_stub);
DEFINE_DISPATCH(lanes_det_backward_stub);
DEFINE_DISPATCH(lanes_log_det_backward_stub);
DEFINE_DISPATCH(lanes_cholesky_backward_stub);
DEFINE_DISPATCH(lanes_lu_factor_backward_stub);

namespace batched {
namespace {

void describe_solver_gradient(Op& op) {
  describe_backward_op(op);
  op.gpu_side = 16;
}

const Op& kSolveBackward = declare("solve_backward", describe_solver_gradient);
const Op& kSolveTriangularBackward =
    declare("solve_triangular_backward", describe_solver_gradient);
const Op& kCholeskySolveBackward =
    declare("cholesky_solve_backward", describe_solver_gradient);
const Op& kInvBackward = declare("inv_backward", describe_solver_gradient);
const Op& kDetBackward = declare("det_backward", describe_backward_op);
const Op& kSlogdetBackward =
    declare("slogdet_backward", describe_solver_gradient);
const Op& kCholeskyBackward =
    declare("cholesky_backward", describe_solver_gradient);
const Op& kLuFactorBackward =
    declare("lu_factor_backward", describe_solver_gradient);

const Deferred kDeferredSolve(kSolveBackward, try_solve_backward);
const Deferred kDeferredSolveTriangular(
    kSolveTriangularBackward,
    try_solve_triangular_backward);
const Deferred kDeferredCholeskySolve(
    kCholeskySolveBackward,
    try_cholesky_solve_backward);
const Deferred kDeferredInv(kInvBackward, try_inv_backward);
const Deferred kDeferredDet(kDetBackward, try_det_backward);
const Deferred kDeferredSlogdet(kSlogdetBackward, try_slogdet_backward);
const Deferred kDeferredCholesky(kCholeskyBackward, try_cholesky_backward);
const Deferred kDeferredLuFactor(kLuFactorBackward, try_lu_factor_backward);

// Returns gA and gB. X A = B is A^T X^T = B^T, which the caller has allowed for
// in `system`.
std::tuple<Tensor, Tensor> system_gradients(
    BackwardCall& call,
    const MatrixBatch& factors,
    const SavedSystem& system,
    const Tensor& gX,
    const Tensor& X,
    int64_t rank,
    bool left,
    bool wants_A,
    bool wants_B) {
  Tensor gA, gB;
  const auto write = [&](bool wanted, Tensor& gradient, IntArrayRef sides) {
    return wanted ? std::optional(call.write(gradient, sides).transposed(!left))
                  : std::nullopt;
  };
  lanes_system_backward_stub(
      call.device(),
      factors,
      system,
      call.read(X).transposed(!left),
      call.read(gX).transposed(!left),
      write(wants_A, gA, {factors.rows, factors.rows}),
      write(wants_B, gB, sides_of(X, rank)));
  return {std::move(gA), std::move(gB)};
}

} // namespace

GradientPair try_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed,
    bool left,
    std::array<bool, 2> wanted) {
  if (!gX.defined() ||
      !backward_takes_lanes(kSolveBackward, LU, {gX, X, pivots})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredSolve({LU, X}, gX, X, LU, pivots, transposed, left, wanted);
  }
  BackwardCall call(LU);
  return system_gradients(
      call,
      call.read(LU),
      {SavedSystem::Kind::Lu, call.read(pivots), transposed == left},
      gX,
      X,
      /*rank=*/X.dim() - LU.dim() + 2,
      left,
      wanted[0],
      wanted[1]);
}

GradientPair try_solve_triangular_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& A,
    bool upper,
    bool left,
    bool unitriangular,
    std::array<bool, 2> wanted) {
  // The gradient of B alone is one solve, which has routes of its own.
  if (!gX.defined() || !wanted[0] ||
      !backward_takes_lanes(kSolveTriangularBackward, A, {gX, X})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredSolveTriangular(
        {A, X}, gX, X, A, upper, left, unitriangular, wanted);
  }
  BackwardCall call(A);
  SavedSystem system{SavedSystem::Kind::Triangular};
  system.triangle = upper == left ? Triangle::Upper : Triangle::Lower;
  system.diagonal = unitriangular ? Diagonal::Unit : Diagonal::Stored;
  return system_gradients(
      call,
      call.read(A).transposed(!left),
      system,
      gX,
      X,
      /*rank=*/2,
      left,
      wanted[0],
      wanted[1]);
}

GradientPair try_cholesky_solve_backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& L,
    bool upper,
    std::array<bool, 2> wanted) {
  if (!gX.defined() || !wanted[1] ||
      !backward_takes_lanes(kCholeskySolveBackward, L, {gX, X})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredCholeskySolve({X, L}, gX, X, L, upper, wanted);
  }
  BackwardCall call(L);
  SavedSystem system{SavedSystem::Kind::Cholesky};
  system.triangle = upper ? Triangle::Upper : Triangle::Lower;
  auto [gL, gB] = system_gradients(
      call,
      call.read(L),
      system,
      gX,
      X,
      /*rank=*/2,
      /*left=*/true,
      wanted[1],
      wanted[0]);
  return std::make_tuple(std::move(gB), std::move(gL));
}

std::optional<Tensor> try_inv_backward(const Tensor& gX, const Tensor& X) {
  if (!gX.defined() || !backward_takes_lanes(kInvBackward, X, {gX})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredInv({X}, gX, X);
  }
  BackwardCall call(X);
  Tensor gA;
  lanes_inv_backward_stub(
      call.device(), call.read(X), call.read(gX), call.write(gA, sides_of(X)));
  return gA;
}

std::optional<Tensor> try_det_backward(
    const Tensor& gdet,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed) {
  if (!gdet.defined() ||
      !backward_takes_lanes(kDetBackward, LU, {gdet, det, pivots})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredDet({LU}, gdet, det, LU, pivots, transposed);
  }
  BackwardCall call(LU);
  Tensor gA;
  lanes_det_backward_stub(
      kCPU,
      call.read(LU),
      call.read(pivots),
      transposed,
      call.read(det),
      call.read(gdet),
      call.write(gA, sides_of(LU)));
  return gA;
}

std::optional<Tensor> try_slogdet_backward(
    const Tensor& gsign,
    const Tensor& glog,
    const Tensor& sign,
    const Tensor& LU,
    const Tensor& pivots,
    bool transposed) {
  if (!glog.defined() ||
      !backward_takes_lanes(
          kSlogdetBackward, LU, {gsign, glog, sign, pivots})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredSlogdet({LU}, gsign, glog, sign, LU, pivots, transposed);
  }
  // The phase of a complex determinant is the imaginary part of its logarithm.
  const Tensor weights = LU.is_complex() && gsign.defined()
      ? at::complex(glog, at::imag(gsign.mul(sign.conj())))
      : glog.to(LU.scalar_type());
  BackwardCall call(LU);
  Tensor gA;
  lanes_log_det_backward_stub(
      call.device(),
      call.read(LU),
      call.read(pivots),
      transposed,
      call.read(weights),
      call.write(gA, sides_of(LU)));
  return gA;
}

std::optional<Tensor>
try_cholesky_backward(const Tensor& gL, const Tensor& L, bool upper) {
  if (!gL.defined() || !backward_takes_lanes(kCholeskyBackward, L, {gL})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredCholesky({L}, gL, L, upper);
  }
  BackwardCall call(L);
  Tensor gA;
  // The transpose of an upper factor is the lower factor of conj(A).
  lanes_cholesky_backward_stub(
      call.device(),
      call.read(L).transposed(upper),
      call.read(gL).transposed(upper),
      /*conjugated=*/upper,
      call.write(gA, sides_of(L)));
  return gA;
}

std::optional<Tensor> try_lu_factor_backward(
    const Tensor& gLU,
    const Tensor& LU,
    const Tensor& pivots,
    bool pivot) {
  if (!gLU.defined() || LU.sym_size(-1) != LU.sym_size(-2) ||
      !backward_takes_lanes(kLuFactorBackward, LU, {gLU, pivots})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredLuFactor({LU}, gLU, LU, pivots, pivot);
  }
  BackwardCall call(LU);
  Tensor gA;
  lanes_lu_factor_backward_stub(
      call.device(),
      call.read(LU),
      call.read_if_defined(pivot ? pivots : Tensor()),
      call.read(gLU),
      call.write(gA, sides_of(LU)));
  return gA;
}

} // namespace batched
} // namespace at::native
