// The kernels that stand in place of the host's autograd kernels. They widen
// reduced precision, fold a batch that shares its matrix, and record the
// overlay's derivatives.
#include "Rules.h"
#include "Tangents.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/linalg_batched/autograd/ReducedPrecision.h>
#include <ATen/native/linalg_batched/cholesky/Cholesky.h>
#include <ATen/native/linalg_batched/lstsq/Lstsq.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/native/linalg_batched/triangular/Triangular.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;
using c10::DispatchKey;
using c10::DispatchKeySet;

template <auto Function>
constexpr bool is_given = !std::is_null_pointer_v<decltype(Function)>;

template <typename Value>
bool needs_gradient([[maybe_unused]] const Value& value) {
  if constexpr (std::is_same_v<Value, Tensor>) {
    return value.defined() && value.requires_grad();
  } else {
    return false;
  }
}

// The first `count` tensors among the values.
template <typename... Values>
variable_list tensors_among(size_t count, const Values&... values) {
  variable_list tensors;
  tensors.reserve(count);
  const auto add = [&](const auto& value) {
    if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
      if (tensors.size() < count) {
        tensors.push_back(value);
      }
    }
  };
  (add(values), ...);
  return tensors;
}

variable_list flattened(const Tensor& result) {
  return {result};
}

template <typename... Results>
variable_list flattened(const std::tuple<Results...>& results) {
  return std::apply(
      [](const auto&... r) { return variable_list{r...}; }, results);
}

// Does what one of torch's generated autograd kernels does.
template <typename Op, typename Rule, auto Tangents, typename... Args>
auto record(DispatchKeySet keys, const Args&... args) {
  const variable_list inputs = tensors_among(Rule::kInputs, args...);
  decltype(OverlayNode::make(Rule::kNode, inputs)) node;
  if (torch::autograd::compute_requires_grad(inputs)) {
    node = OverlayNode::make(Rule::kNode, inputs);
    if (!Rule::kSavesResults) {
      node->save(Rule::save({}, args...));
    }
  }
  auto result = [&] {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return Op::redispatch(keys & c10::after_autograd_keyset, args...);
  }();
  const variable_list results = flattened(result);
  for (size_t index = 0; node && index < Rule::kOutputs; ++index) {
    torch::autograd::set_history(results[index], node);
  }
  if constexpr (is_given<Tangents>) {
    if ((has_tangent(args) || ...)) {
      const variable_list tangents = Tangents(results, args...);
      for (const auto index : c10::irange(Rule::kOutputs)) {
        results[index]._set_fw_grad(
            tangents[index], /*level=*/0, /*is_inplace_op=*/false);
      }
    }
  }
  if (node) {
    if (Rule::kSavesResults) {
      node->save(Rule::save(results, args...));
    }
    node->announce();
  }
  return result;
}

// An op may lack each of the last four. A Rule of void keeps the host's node.
template <
    typename Op,
    typename Rule,
    auto Tangents,
    auto Detour,
    auto Fold,
    typename Result,
    typename... Args>
Result autograd_kernel(DispatchKeySet keys, Args... args) {
  const auto host = [&] {
    return Op::redispatch(batched::to_common_autograd(keys), args...);
  };
  if (!is_on() || !batched::routes_are_on_for(std::get<0>(std::tie(args...)))) {
    return host();
  }
  // matrix_exp widens reduced precision in its kernel.
  if (!std::is_same_v<Rule, rules::MatrixExp> &&
      batched::InFloat<Op>::applies(args...)) {
    return batched::InFloat<Op>::call(args...);
  }
  const bool is_recorded =
      at::GradMode::is_enabled() && (needs_gradient(args) || ...);
  const bool is_dual = (has_tangent(args) || ...);
  if constexpr (is_given<Fold>) {
    if (is_dual || is_recorded) {
      if (auto result = Fold(batched::Level::Autograd, args...)) {
        return *std::move(result);
      }
    }
  }
  if constexpr (is_given<Detour>) {
    if (auto result = is_dual ? Detour(args...) : std::nullopt) {
      return *std::move(result);
    }
  }
  if constexpr (!std::is_void_v<Rule>) {
    if ((is_dual ? is_given<Tangents> : is_recorded) && Rule::takes(args...)) {
      return record<Op, Rule, Tangents>(keys, args...);
    }
  }
  return host();
}

template <
    typename Op,
    typename Rule,
    auto Tangents,
    auto Detour,
    auto Fold,
    typename Result,
    typename... Args>
void hook_autograd(Result (*)(Args...)) {
  if constexpr (!std::is_void_v<Rule>) {
    BackwardByName::passes.emplace(Rule::kNode, &Rule::backward);
  }
  const std::string overload = Op::overload_name,
                    name = Op::name + (overload.empty() ? "" : "." + overload);
  constexpr auto* kernel =
      &autograd_kernel<Op, Rule, Tangents, Detour, Fold, Result, Args...>;
  library_for(DispatchKey::AutogradCPU).impl(name.c_str(), TORCH_FN(kernel));
  if (with_cuda) {
    library_for(DispatchKey::AutogradCUDA).impl(name.c_str(), TORCH_FN(kernel));
  }
}

template <
    typename Op,
    typename Rule,
    auto Tangents = nullptr,
    auto Detour = nullptr,
    auto Fold = nullptr>
void hook_autograd() {
  hook_autograd<Op, Rule, Tangents, Detour, Fold>(&Op::call);
}

const Installer gradient_installer([] {
  namespace ops = at::_ops;
  hook_autograd<ops::_linalg_solve_ex, rules::Solve, &tangents::solve>();
  hook_autograd<ops::linalg_inv_ex, rules::Inv>();
  hook_autograd<ops::_linalg_det, rules::Det, &tangents::det>();
  hook_autograd<ops::_linalg_slogdet, rules::Slogdet, &tangents::slogdet>();
  hook_autograd<ops::linalg_lu_factor_ex, rules::LuFactor>();
  hook_autograd<
      ops::linalg_lu_solve,
      void,
      nullptr,
      &detours::lu_solve,
      &batched::fold_lu_solve>();
  hook_autograd<ops::linalg_cholesky_ex, rules::Cholesky>();
  hook_autograd<
      ops::cholesky_solve,
      rules::CholeskySolve,
      nullptr,
      nullptr,
      &batched::fold_cholesky_solve>();
  hook_autograd<
      ops::cholesky_inverse,
      void,
      nullptr,
      &detours::cholesky_inverse>();
  hook_autograd<
      ops::linalg_solve_triangular,
      rules::SolveTriangular,
      nullptr,
      nullptr,
      &batched::fold_solve_triangular>();
  hook_autograd<
      ops::triangular_solve,
      void,
      nullptr,
      &detours::triangular_solve,
      &batched::fold_triangular_solve>();
  hook_autograd<ops::linalg_qr, rules::Qr>();
  hook_autograd<
      ops::linalg_householder_product,
      rules::HouseholderProduct,
      &tangents::householder_product>();
  hook_autograd<ops::linalg_pinv_atol_rtol_tensor, rules::Pinv>();
  hook_autograd<
      ops::linalg_lstsq,
      rules::Lstsq,
      nullptr,
      &batched::try_lstsq_of_vectors,
      &batched::fold_lstsq>();
  hook_autograd<ops::_linalg_eigh, rules::Eigh>();
  hook_autograd<ops::linalg_eig, rules::Eig>();
  hook_autograd<ops::_linalg_svd, rules::Svd>();
  hook_autograd<
      ops::linalg_matrix_exp,
      rules::MatrixExp,
      &tangents::matrix_exp>();
});

} // namespace
} // namespace aten_overlay
