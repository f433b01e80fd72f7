// The kernels that stand ahead of the host's autograd kernels. They widen
// reduced precision, fold a batch that shares its matrix, and replace
// derivative formulas.
#include "Rules.h"
#include "Tangents.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/linalg_batched/hooks/Cholesky.h>
#include <ATen/native/linalg_batched/hooks/Lstsq.h>
#include <ATen/native/linalg_batched/hooks/ReducedPrecision.h>
#include <ATen/native/linalg_batched/hooks/Triangular.h>

namespace aten_overlay {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

bool has_derivative(const Tensor& tensor) {
  return at::native::may_be_differentiated(tensor);
}

template <typename Other>
bool has_derivative(const Other&) {
  return false;
}

template <auto Function>
constexpr bool is_given = !std::is_null_pointer_v<decltype(Function)>;

template <
    typename Op,
    typename Rule,
    auto Tangents,
    auto Fold,
    typename Result,
    typename... Args>
Result record(DispatchKeySet keys, Args... args) {
  const auto host = [keys](Args... values) {
    return Op::redispatch(batched::to_common_autograd(keys), values...);
  };
  if (!replaces_formulas()) {
    return host(args...);
  }
  // The host's matrix_exp takes reduced precision itself.
  if (!std::is_same_v<Rule, MatrixExpRule> &&
      batched::InFloat<Op>::applies(args...)) {
    return batched::InFloat<Op>::call(args...);
  }
  if constexpr (is_given<Fold>) {
    if (!(has_derivative(args) || ...)) {
      const at::AutoDispatchBelowADInplaceOrView guard;
      return Op::redispatch(keys & c10::after_autograd_keyset, args...);
    }
    if (auto result = Fold(batched::Level::Autograd, args...)) {
      return *std::move(result);
    }
  }
  if constexpr (is_given<Tangents> && knows_node<Rule>) {
    if ((has_tangent(args) || ...)) {
      Result result = host(tangents::primal(args)...);
      hook_node<Rule>(result);
      Tangents(result, args...);
      return result;
    }
  }
  Result result = host(args...);
  hook_node<Rule>(result);
  return result;
}

template <
    typename Op,
    typename Rule,
    auto Tangents,
    auto Fold,
    typename Result,
    typename... Args>
void hook_formula(const char* name, Result (*)(Args...)) {
  constexpr auto* kernel = &record<Op, Rule, Tangents, Fold, Result, Args...>;
  library_for(DispatchKey::AutogradCPU).impl(name, TORCH_FN(kernel));
  if (with_cuda && is_given<Fold>) {
    library_for(DispatchKey::AutogradCUDA).impl(name, TORCH_FN(kernel));
  }
}

// The host's forward mode takes a batch of vectors for one matrix.
std::optional<batched::FourTensors> fold_lstsq(
    batched::Level level,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver) {
  auto results = batched::fold_lstsq(level, A, B, rcond, driver);
  return !results && (has_tangent(A) || has_tangent(B))
      ? batched::try_lstsq_of_vectors(A, B, rcond, driver)
      : results;
}

#define HOOK_FORMULA(op, Rule, tangents, fold) \
  hook_formula<at::_ops::op, Rule, tangents, fold>(#op, &at::_ops::op::call)

const Installer gradient_installer([] {
  using EitherLstsqRule = std::
      conditional_t<knows_node<LstsqRule>, LstsqRule, LstsqWithResidualsRule>;
  HOOK_FORMULA(_linalg_solve_ex, SolveRule, &tangents::solve, nullptr);
  HOOK_FORMULA(linalg_inv_ex, InvRule, nullptr, nullptr);
  HOOK_FORMULA(_linalg_det, DetRule, &tangents::det, nullptr);
  HOOK_FORMULA(_linalg_slogdet, SlogdetRule, &tangents::slogdet, nullptr);
  HOOK_FORMULA(linalg_lu_factor_ex, LuFactorRule, nullptr, nullptr);
  HOOK_FORMULA(
      linalg_lu_solve,
      LuSolveRule,
      &tangents::lu_solve,
      &batched::fold_lu_solve);
  HOOK_FORMULA(linalg_cholesky_ex, CholeskyRule, nullptr, nullptr);
  HOOK_FORMULA(
      cholesky_solve,
      CholeskySolveRule,
      nullptr,
      &batched::fold_cholesky_solve);
  HOOK_FORMULA(
      cholesky_inverse,
      CholeskyInverseRule,
      &tangents::cholesky_inverse,
      nullptr);
  HOOK_FORMULA(
      linalg_solve_triangular,
      SolveTriangularRule,
      nullptr,
      &batched::fold_solve_triangular);
  HOOK_FORMULA(
      triangular_solve,
      TriangularSolveRule,
      &tangents::triangular_solve,
      &batched::fold_triangular_solve);
  HOOK_FORMULA(linalg_qr, QrRule, nullptr, nullptr);
  HOOK_FORMULA(
      linalg_householder_product,
      HouseholderProductRule,
      &tangents::householder_product,
      nullptr);
  HOOK_FORMULA(linalg_lstsq, EitherLstsqRule, nullptr, &fold_lstsq);
  HOOK_FORMULA(_linalg_eigh, EighRule, nullptr, nullptr);
  HOOK_FORMULA(_linalg_svd, SvdRule, nullptr, nullptr);
  HOOK_FORMULA(linalg_matrix_exp, MatrixExpRule, nullptr, nullptr);
  using Pinv = at::_ops::linalg_pinv_atol_rtol_tensor;
  hook_formula<Pinv, PinvRule, nullptr, nullptr>(
      "linalg_pinv.atol_rtol_tensor", &Pinv::call);
});

} // namespace
} // namespace aten_overlay
