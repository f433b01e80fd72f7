#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/SpectralGradients.h>

#include <ATen/native/linalg_batched/hooks/Backward.h>
#include <ATen/native/linalg_batched/hooks/TiedGradients.h>
#include <ATen/native/linalg_batched/kernels/SpectralGradients.h>

namespace at::native {

DEFINE_DISPATCH(lanes_eigh_backward_stub);
DEFINE_DISPATCH(lanes_svd_backward_stub);

namespace batched {
namespace {

const Op& kEighBackward = declare("eigh_backward", describe_backward_op);
const Op& kSvdBackward = declare("svd_backward", describe_backward_op);

const Deferred kDeferredEigh(kEighBackward, try_eigh_backward);
const Deferred kDeferredSvd(kSvdBackward, try_svd_backward);

// A loss that may depend on a phase is left to the formula, which raises. A
// compiled formula does not check that.
bool accepts(bool valid) {
  return valid || is_deferred_call();
}

} // namespace

std::optional<Tensor> try_eigh_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V) {
  if ((gL.defined() || gV.defined()) &&
      backward_takes_lanes(kEighBackward, V, {gL, gV, L})) {
    if (is_tracing()) {
      return kDeferredEigh({V}, gL, gV, L, V);
    }
    BackwardCall call(V);
    Tensor gA;
    std::atomic<bool> valid{true};
    lanes_eigh_backward_stub(
        kCPU,
        call.read(V),
        call.read(L),
        call.read_if_defined(gV),
        call.read_if_defined(gL),
        call.write(gA, sides_of(V)),
        &valid);
    if (accepts(valid)) {
      return gA;
    }
  }
  return tied_eigh_gradient(gL, gV, L, V);
}

std::optional<Tensor> try_svd_backward(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh) {
  if ((gU.defined() || gS.defined() || gVh.defined()) &&
      backward_takes_lanes(kSvdBackward, U, {gU, gS, gVh, S, Vh})) {
    // The transpose of a wide matrix is Vh^T diag(S) U^T.
    const bool is_wide = U.sym_size(-2) < Vh.sym_size(-1);
    if (is_tracing()) {
      return kDeferredSvd({is_wide ? Vh : U}, gU, gS, gVh, U, S, Vh);
    }
    BackwardCall call(U);
    Tensor gA;
    std::atomic<bool> valid{true};
    lanes_svd_backward_stub(
        kCPU,
        call.read(is_wide ? Vh : U).transposed(is_wide),
        call.read(S),
        call.read(is_wide ? U : Vh).transposed(is_wide),
        call.read_if_defined(is_wide ? gVh : gU, is_wide),
        call.read_if_defined(gS),
        call.read_if_defined(is_wide ? gU : gVh, is_wide),
        call.write(gA, {U.size(-2), Vh.size(-1)}).transposed(is_wide),
        &valid);
    if (accepts(valid)) {
      return gA;
    }
  }
  return tied_svd_gradient(gU, gS, gVh, U, S, Vh);
}

} // namespace batched
} // namespace at::native
