// A rule declares the derivatives of one op, as an entry of derivatives.yaml
// does in a wheel. From it comes a kernel that stands in place of the host's
// autograd kernel. That widens reduced precision, folds a batch that shares its
// matrix, and records the overlay's derivatives.
#pragma once

#include "Nodes.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/linalg_batched/autograd/ReducedPrecision.h>
#include <ATen/native/linalg_batched/folding/Level.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/ops/_efficientzerotensor.h>

namespace aten_overlay::rules {

namespace batched = at::native::batched;
namespace _ops = at::_ops;
using c10::DispatchKey;
using c10::DispatchKeySet;
using Arg = const Tensor&;
using Results = const variable_list&;

// The base of a rule that keeps the host's node. It may replace these members.
template <typename AtenOp>
struct HostNode {
  using Op = AtenOp;
  static constexpr std::nullptr_t kNode = nullptr;
  // Whether reduced precision is widened ahead of the op.
  static constexpr bool kWidens = true;
  // detour(args...) is asked if an argument has a tangent. If the host would
  // get that wrong, it computes the op through another.
  static constexpr std::nullptr_t detour = nullptr;
  // fold(level, args...) is asked if the call is differentiated.
  static constexpr std::nullptr_t fold = nullptr;
};

// The base of a rule with a node of its own. It adds:
//
//   kNode                   the name of the node
//   save(results, args...)  what the node keeps
//   backward(pass)          a gradient for each input
//
// Each node has the name of the host's, and saves the same tensors in the same
// order. A checkpoint may thus be made with one and recomputed with the other.
template <typename AtenOp, size_t Inputs = 1, size_t Outputs = 1>
struct OwnNode : HostNode<AtenOp> {
  // The first arguments and the first results are the differentiable ones.
  static constexpr size_t kInputs = Inputs, kOutputs = Outputs;
  // A checkpoint that ends in an op need not run it again if it saves no
  // result.
  static constexpr bool kSavesResults = true;
  // tangents(results, args...) replaces the host's forward-mode formula.
  static constexpr std::nullptr_t tangents = nullptr;

  // Whether the rule takes a call. Any other gets the host's node.
  template <typename... Args>
  static bool takes(const Args&...) {
    return true;
  }
};

template <typename Member>
constexpr bool is_given = !std::is_null_pointer_v<Member>;

inline variable_list listed(std::tuple<Tensor, Tensor> pair) {
  return {std::get<0>(std::move(pair)), std::get<1>(std::move(pair))};
}

inline bool has_tangent(const Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(/*level=*/0).defined();
}

inline bool has_tangent(const std::optional<Tensor>& tensor) {
  return tensor && has_tangent(*tensor);
}

template <typename Other>
bool has_tangent(const Other&) {
  return false;
}

inline Tensor primal(Arg x) {
  return has_tangent(x) ? x._fw_primal(/*level=*/0) : x;
}

inline Tensor tangent(Arg x) {
  return has_tangent(x)
      ? x._fw_grad(/*level=*/0)
      : at::_efficientzerotensor_symint(x.sym_sizes(), x.options());
}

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

inline variable_list flattened(const Tensor& result) {
  return {result};
}

template <typename... Results>
variable_list flattened(const std::tuple<Results...>& results) {
  return std::apply(
      [](const auto&... r) { return variable_list{r...}; }, results);
}

// Does what one of torch's generated autograd kernels does.
template <typename Rule, typename... Args>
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
    return Rule::Op::redispatch(keys & c10::after_autograd_keyset, args...);
  }();
  const variable_list results = flattened(result);
  for (size_t index = 0; node && index < Rule::kOutputs; ++index) {
    torch::autograd::set_history(results[index], node);
  }
  if constexpr (is_given<decltype(Rule::tangents)>) {
    if ((has_tangent(args) || ...)) {
      const variable_list tangents = Rule::tangents(results, args...);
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

template <typename Rule, typename Result, typename... Args>
Result autograd_kernel(DispatchKeySet keys, Args... args) {
  using Op = typename Rule::Op;
  const auto host = [&] {
    return Op::redispatch(batched::to_common_autograd(keys), args...);
  };
  if (!is_on() || !batched::routes_are_on_for(std::get<0>(std::tie(args...)))) {
    return host();
  }
  if (Rule::kWidens && batched::InFloat<Op>::applies(args...)) {
    return batched::InFloat<Op>::call(args...);
  }
  const bool is_recorded =
      at::GradMode::is_enabled() && (needs_gradient(args) || ...);
  const bool is_dual = (has_tangent(args) || ...);
  if constexpr (is_given<decltype(Rule::fold)>) {
    if (is_dual || is_recorded) {
      if (auto result = Rule::fold(batched::Level::Autograd, args...)) {
        return *std::move(result);
      }
    }
  }
  if constexpr (is_given<decltype(Rule::detour)>) {
    if (auto result = is_dual ? Rule::detour(args...) : std::nullopt) {
      return *std::move(result);
    }
  }
  if constexpr (is_given<decltype(Rule::kNode)>) {
    if ((is_dual ? is_given<decltype(Rule::tangents)> : is_recorded) &&
        Rule::takes(args...)) {
      return record<Rule>(keys, args...);
    }
  }
  return host();
}

template <typename Rule, typename Result, typename... Args>
void install(Result (*)(Args...)) {
  if constexpr (is_given<decltype(Rule::kNode)>) {
    BackwardByName::passes.emplace(Rule::kNode, &Rule::backward);
  }
  const std::string name = batched::full_name_of<typename Rule::Op>();
  constexpr auto* kernel = &autograd_kernel<Rule, Result, Args...>;
  library_for(DispatchKey::AutogradCPU).impl(name.c_str(), TORCH_FN(kernel));
  if (with_cuda) {
    library_for(DispatchKey::AutogradCUDA).impl(name.c_str(), TORCH_FN(kernel));
  }
}

} // namespace aten_overlay::rules

#define DECLARE_RULE(Rule) \
  const Installer k##Rule##Installer([] { install<Rule>(&Rule::Op::call); })
