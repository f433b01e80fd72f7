#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/QrGradients.h>

#include <ATen/Context.h>
#include <ATen/native/linalg_batched/hooks/Backward.h>
#include <ATen/native/linalg_batched/kernels/QrGradients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_pinv.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_qr_backward_stub);
DEFINE_DISPATCH(lanes_pinv_backward_stub);
DEFINE_DISPATCH(lanes_lstsq_backward_stub);

namespace batched {
namespace {

// The formula of lstsq calls that of pinv, so both need the same least batch.
void describe_unlike_formula(Op& op) {
  describe_backward_op(op);
  op.least_batch = fewest_unlike_formula;
}

const Op& kQrBackward = declare("qr_backward", describe_backward_op);
const Op& kPinvBackward = declare("pinv_backward", describe_unlike_formula);
const Op& kLstsqBackward = declare("lstsq_backward", describe_unlike_formula);

const Deferred kDeferredQr(kQrBackward, try_qr_backward);
const Deferred kDeferredPinv(kPinvBackward, try_pinv_backward);
const Deferred kDeferredLstsq(kLstsqBackward, try_lstsq_backward);

bool is_tall(const Tensor& A) {
  return policy() != Policy::Stock && A.is_cpu() && A.sym_numel() > 0 &&
      A.sym_size(-2) > A.sym_size(-1) * 2;
}

// pinv_gradient, in ops that can be differentiated and traced. A formula that
// passes through the square of the longer side is far slower.
Tensor tall_pinv_gradient(const Tensor& gP, const Tensor& P, const Tensor& A) {
  const NoTF32Guard full_precision;
  const Tensor K = P.matmul(gP.mH());
  return P.mH()
      .matmul(K.sub(K.mH()).sub(K.matmul(P.matmul(A))))
      .add(gP.mH().sub(A.matmul(K)).matmul(P.matmul(P.mH())));
}

// For an A of any rank, and a B with the batch of A.
std::tuple<Tensor, Tensor> lstsq_gradients_by_pinv(
    const Tensor& gX,
    const Tensor& A,
    const Tensor& B,
    std::array<bool, 2> wanted) {
  const NoTF32Guard full_precision;
  const bool has_vectors = B.dim() < A.dim();
  const Tensor P = at::linalg_pinv(A), G = has_vectors ? gX.unsqueeze(-1) : gX,
               sides = has_vectors ? B.unsqueeze(-1) : B;
  Tensor gB = wanted[1] ? P.mH().matmul(G) : Tensor();
  return {
      wanted[0] ? tall_pinv_gradient(G.matmul(sides.mH()), P, A) : Tensor(),
      wanted[1] && has_vectors ? gB.squeeze(-1) : gB};
}

bool has_batch_of(const Tensor& A, const Tensor& B) {
  return B.dim() >= A.dim() - 1 &&
      B.sym_sizes().slice(0, B.dim() - (B.dim() < A.dim() ? 1 : 2)) ==
      A.sym_sizes().slice(0, A.dim() - 2);
}

} // namespace

std::optional<Tensor> try_qr_backward(
    const Tensor& gQ,
    const Tensor& gR,
    const Tensor& Q,
    const Tensor& R) {
  // Without Q, or with a complete one, the formula raises.
  if ((!gQ.defined() && !gR.defined()) || !R.is_cpu() || Q.dim() != R.dim() ||
      R.sym_size(-2) != R.sym_size(-1) ||
      !backward_takes_lanes(kQrBackward, Q, {gQ, gR, R})) {
    return std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredQr({Q}, gQ, gR, Q, R);
  }
  BackwardCall call(Q);
  Tensor gA;
  lanes_qr_backward_stub(
      kCPU,
      call.read(Q),
      call.read(R),
      call.read_if_defined(gQ),
      call.read_if_defined(gR),
      call.write(gA, sides_of(Q)));
  return gA;
}

std::optional<Tensor>
try_pinv_backward(const Tensor& gP, const Tensor& P, const Tensor& A) {
  if (!gP.defined()) {
    return std::nullopt;
  }
  if (!backward_takes_lanes(kPinvBackward, A, {gP, P})) {
    return is_tall(A) ? std::optional(tall_pinv_gradient(gP, P, A))
                      : std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredPinv({A}, gP, P, A);
  }
  BackwardCall call(A);
  Tensor gA;
  const bool is_wide = A.size(-2) < A.size(-1);
  lanes_pinv_backward_stub(
      kCPU,
      call.read(A).transposed(is_wide),
      call.read(P).transposed(is_wide),
      call.read(gP).transposed(is_wide),
      call.write(gA, sides_of(A)).transposed(is_wide));
  return gA;
}

GradientPair try_lstsq_backward(
    const Tensor& gX,
    const Tensor& A,
    const Tensor& B,
    std::array<bool, 2> wanted) {
  if (!gX.defined() || gX.dim() != B.dim()) {
    return std::nullopt;
  }
  if (!A.is_cpu() || A.sym_size(-2) < A.sym_size(-1) ||
      !backward_takes_lanes(kLstsqBackward, A, {gX, B})) {
    return wanted[0] && is_tall(A) && has_batch_of(A, B)
        ? GradientPair(lstsq_gradients_by_pinv(gX, A, B, wanted))
        : std::nullopt;
  }
  if (is_tracing()) {
    return kDeferredLstsq({A, B}, gX, A, B, wanted);
  }
  BackwardCall call(A);
  Tensor gA, gB;
  const auto write = [&](bool is_wanted, Tensor& gradient, IntArrayRef sides) {
    return is_wanted ? std::optional(call.write(gradient, sides))
                     : std::nullopt;
  };
  std::atomic<bool> valid{true};
  lanes_lstsq_backward_stub(
      kCPU,
      call.read(A),
      call.read(B),
      call.read(gX),
      write(wanted[0], gA, sides_of(A)),
      write(wanted[1], gB, sides_of(B, B.dim() - A.dim() + 2)),
      &valid);
  return valid ? std::make_tuple(std::move(gA), std::move(gB))
               : lstsq_gradients_by_pinv(gX, A, B, wanted);
}

} // namespace batched
} // namespace at::native
