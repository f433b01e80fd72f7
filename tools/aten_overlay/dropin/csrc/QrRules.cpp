// The derivatives of the QR family, and of least squares.
#include "Rule.h"

#include <ATen/native/linalg_batched/lstsq/Lstsq.h>
#include <ATen/native/linalg_batched/lstsq/LstsqGradients.h>
#include <ATen/native/linalg_batched/qr/QrGradients.h>
#include <torch/csrc/autograd/compact_wy.h>
#include <torch/csrc/autograd/generated/Functions.h>

namespace aten_overlay::rules {
namespace {

struct Qr : OwnNode<_ops::linalg_qr, 1, 2> {
  static constexpr const char* kNode = "LinalgQrBackward0";
  static bool takes(Arg A, std::string_view mode) {
    return A.dim() >= 2 &&
        (mode == "reduced"
             ? A.sym_size(-2) >= A.sym_size(-1)
             : mode == "complete" && A.sym_size(-2) == A.sym_size(-1));
  }
  static Saved save(Results r, Arg, std::string_view) {
    return {r};
  }
  static variable_list backward(const Pass& p) {
    return {
        batched::qr_backward(p.grads[0], p.grads[1], p.saved[0], p.saved[1])};
  }
};
DECLARE_RULE(Qr);

struct HouseholderProduct : OwnNode<_ops::linalg_householder_product, 2> {
  static constexpr const char* kNode = "LinalgHouseholderProductBackward0";
  static Saved save(Results r, Arg H, Arg tau) {
    return {{H, tau, r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return listed(
        torch::autograd::compact_wy::backward(
            p.grads[0], p.saved[0], p.saved[1]));
  }
  static variable_list tangents(Results, Arg H, Arg tau) {
    return {torch::autograd::compact_wy::jvp(
        tangent(H), tangent(tau), primal(H), primal(tau))};
  }
};
DECLARE_RULE(HouseholderProduct);

struct Pinv : OwnNode<_ops::linalg_pinv_atol_rtol_tensor> {
  using Tolerance = const std::optional<Tensor>&;
  static constexpr const char* kNode = "LinalgPinvBackward0";
  static bool takes(Arg, Tolerance atol, Tolerance rtol, bool) {
    return !torch::autograd::compute_requires_grad(atol, rtol);
  }
  static Saved save(Results r, Arg A, Tolerance, Tolerance, bool) {
    return {{A, r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::pinv_backward(p.grads[0], p.saved[1], p.saved[0])};
  }
};
DECLARE_RULE(Pinv);

// Later releases also differentiate the residuals of lstsq, for which they save
// its solution.
template <
    typename Node = torch::autograd::generated::LinalgLstsqBackward0,
    typename = void>
constexpr bool kResidualsHaveGradients = false;
template <typename Node>
constexpr bool
    kResidualsHaveGradients<Node, std::void_t<decltype(Node::solution_)>> =
        true;

struct Lstsq
    : OwnNode<_ops::linalg_lstsq, 2, kResidualsHaveGradients<> ? 2 : 1> {
  static constexpr const char* kNode = "LinalgLstsqBackward0";
  static constexpr bool kSavesResults = kResidualsHaveGradients<>;
  static Saved save(
      Results r,
      Arg A,
      Arg B,
      std::optional<double> rcond,
      std::optional<std::string_view> driver) {
    Saved saved{{B, A}, {rcond, std::optional<std::string>(driver)}};
    if (kSavesResults) {
      saved.tensors.push_back(r[0]);
    }
    return saved;
  }
  static variable_list backward(const Pass& p) {
    const auto [B, A] = p.tensors<2>();
    const c10::IValue &rcond = p.option(0), &driver = p.option(1);
    variable_list gradients = listed(
        batched::lstsq_backward(
            p.grads[0],
            A,
            B,
            rcond.isNone() ? std::nullopt
                           : std::optional(rcond.toSymFloat().guard_float(
                                 __FILE__, __LINE__)),
            driver.isNone() ? std::nullopt
                            : std::optional(driver.toStringView()),
            p.wanted()));
    if (kSavesResults && p.grads[1].defined() && p.grads[1].sym_numel() > 0) {
      add_residuals(gradients, p.wanted(), p.grads[1], A, B, p.saved[2]);
    }
    return gradients;
  }
  static constexpr auto* detour = &batched::try_lstsq_of_vectors;
  static constexpr auto* fold = &batched::fold_lstsq;

 private:
  // The residuals are the squared norms of the columns of B - A X. They are
  // least at X, so its own change does not count.
  static void add_residuals(
      variable_list& gradients,
      std::array<bool, 2> wanted,
      Arg grad,
      Arg A,
      Arg B,
      Arg X) {
    const at::NoTF32Guard full_precision;
    const bool vectors = B.dim() < A.dim();
    const Tensor Y = vectors ? X.unsqueeze(-1) : X;
    const Tensor gB = ((vectors ? B.unsqueeze(-1) : B) - A.matmul(Y)) *
        (2 * grad.unsqueeze(-2));
    const auto add = [](Tensor& sum, const Tensor& term) {
      sum = sum.defined() ? sum + at::sum_to(term, sum.sym_sizes()) : term;
    };
    if (wanted[0]) {
      add(gradients[0], -gB.matmul(Y.mH()));
    }
    if (wanted[1]) {
      add(gradients[1], vectors ? gB.squeeze(-1) : gB);
    }
  }
};
DECLARE_RULE(Lstsq);

} // namespace
} // namespace aten_overlay::rules
