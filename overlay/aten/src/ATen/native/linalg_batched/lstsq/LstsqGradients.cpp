#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lstsq/LstsqGradients.h>

#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/linalg_batched/autograd/Backward.h>
#include <ATen/native/linalg_batched/folding/FoldedBatch.h>
#include <ATen/native/linalg_batched/kernels/QrGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_pinv.h>
#endif

#include <cfloat>

namespace at::native {

DEFINE_DISPATCH(lanes_pinv_backward_stub);
DEFINE_DISPATCH(lanes_lstsq_backward_stub);

namespace batched {
namespace {

// The formula of lstsq calls that of pinv, so both need the same least batch.
void describe_unlike_formula(Op& op) {
  describe_backward_op(op);
  op.least_batch = fewest_unlike_formula;
}

struct PinvBackward {
  static constexpr const char* kSchema =
      "pinv_backward(Tensor gP, Tensor P, Tensor A) -> Tensor";
  const Tensor &gP, &P, &A;

  // The steps of pinv_gradient. None makes a square of the longer side.
  Tensor formula() const {
    if (A.sym_size(-2) < A.sym_size(-1)) {
      return PinvBackward{gP.mT(), P.mT(), A.mT()}.formula().mT();
    }
    const Tensor Ph = P.mH(), gPh = gP.mH(), K = P.matmul(gPh);
    const Tensor within = Ph.matmul(K.sub(K.mH()).sub(K.matmul(P.matmul(A))));
    if (A.sym_numel() == 0) {
      return within;
    }
    // P P^H may be out of range where the gradient is not.
    const Tensor scale =
        P.detach()
            .abs()
            .amax({-2, -1}, /*keepdim=*/true)
            .clamp_min(
                toRealValueType(P.scalar_type()) == kFloat ? FLT_MIN : DBL_MIN);
    const Tensor gram = P.mul(scale.reciprocal()).matmul(Ph);
    return gPh.sub(A.matmul(K)).mul(scale).matmul(gram).add(within);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, A, {gP, P});
  }
  Tensor kernel() const {
    KernelOperands operands(A);
    Tensor gA;
    const bool is_wide = A.size(-2) < A.size(-1);
    lanes_pinv_backward_stub(
        operands.device(),
        operands.read(A).transposed(is_wide),
        operands.read(P).transposed(is_wide),
        operands.read(gP).transposed(is_wide),
        operands.write(gA, sides_of(A)).transposed(is_wide));
    return gA;
  }
  Tensor shapes() const {
    return A;
  }
};

struct LstsqBackward {
  static constexpr const char* kSchema =
      "lstsq_backward(Tensor gX, Tensor A, Tensor B, float? rcond, "
      "bool[2] wanted) -> (Tensor?, Tensor?)";
  const Tensor &gX, &A, &B;
  std::optional<double> rcond;
  Wanted wanted;

  // X = pinv(A) B
  TwoGradients formula() const {
    const bool vectors = linalg_solve_is_vector_rhs(A, B);
    const Tensor G = vectors ? gX.unsqueeze(-1) : gX;
    const Tensor P = at::linalg_pinv(
        wanted[0] ? A : collapse_if_constant(A),
        /*atol=*/std::optional<double>(),
        rcond);
    Tensor gA, gB;
    if (wanted[0]) {
      const Tensor Bh = (vectors ? B.unsqueeze(-1) : B).mH();
      gA = pinv_backward(matmul_summed_to(A, G, Bh), P, A);
    }
    if (wanted[1]) {
      gB = matmul_shared(P.mH(), G);
    }
    return {gA, wanted[1] && vectors ? gB.squeeze(-1) : gB};
  }
  auto problem(const Op& op) const {
    return gX.dim() == B.dim() && A.sym_size(-2) >= A.sym_size(-1)
        ? backward_problem(op, A, {gX, B})
        : std::nullopt;
  }
  TwoGradients kernel() const {
    KernelOperands operands(A);
    Tensor gA, gB;
    std::atomic<bool> has_full_rank{true};
    lanes_lstsq_backward_stub(
        kCPU,
        operands.read(A),
        operands.read(B),
        operands.read(gX),
        rcond.value_or(0),
        operands.write_if(wanted[0], gA, sides_of(A)),
        operands.write_if(wanted[1], gB, sides_of(B, B.dim() - A.dim() + 2)),
        &has_full_rank);
    if (!has_full_rank) {
      gA.reset();
      gB.reset();
      return formula();
    }
    return {std::move(gA), std::move(gB)};
  }
  TwoGradients shapes() const {
    return only(wanted, A, B);
  }
};

const BackwardOp<PinvBackward, decltype(pinv_backward)> kPinvBackward(
    describe_unlike_formula);
const BackwardOp<
    LstsqBackward,
    TwoGradients(
        const Tensor&,
        const Tensor&,
        const Tensor&,
        std::optional<double>,
        Wanted)>
    kLstsqBackward([](Op& op) {
      describe_unlike_formula(op);
      // A GPU's kernel could not tell the host that a matrix is deficient.
      op.gpu.side = 0;
    });

} // namespace

Tensor pinv_backward(const Tensor& gP, const Tensor& P, const Tensor& A) {
  return gP.defined() ? kPinvBackward(gP, P, A) : Tensor();
}

TwoGradients lstsq_backward(
    const Tensor& gX,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    Wanted wanted) {
  // gels, the only driver whose name has four letters, ignores rcond. The
  // others take a negative one for their default.
  const bool is_gels = driver ? driver->size() == 4 : !A.is_cpu();
  if (is_gels || !(rcond >= 0)) {
    rcond.reset();
  }
  return gX.defined() ? kLstsqBackward(gX, A, B, rcond, wanted)
                      : TwoGradients();
}

} // namespace batched
} // namespace at::native
