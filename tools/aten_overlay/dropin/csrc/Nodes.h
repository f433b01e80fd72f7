// The autograd node of the ops whose derivatives the overlay replaces. It is a
// custom C++ node like any extension's, so torch itself makes it work under
// saved-tensor hooks, compiled autograd, anomaly mode and the profiler.
#pragma once

#include "Install.h"

#include <ATen/native/linalg_batched/Recording.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

namespace aten_overlay {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// What a call keeps for its backward pass.
struct Saved {
  variable_list tensors;
  c10::SmallVector<c10::IValue, 3> options = {};
};

// One backward pass through a node.
struct Pass {
  AutogradContext& context;
  const variable_list& grads;
  const variable_list saved;

  template <size_t Count>
  std::array<Tensor, Count> tensors() const {
    std::array<Tensor, Count> first;
    std::copy_n(saved.begin(), Count, first.begin());
    return first;
  }
  const c10::IValue& option(int index) const {
    return context.saved_data.at(std::to_string(index));
  }
  bool flag(int index) const {
    return option(index).toBool();
  }
  std::array<bool, 2> wanted() const {
    return {context.needs_input_grad(0), context.needs_input_grad(1)};
  }
};

// Compiled autograd keeps no node, only the plain values that it has saved. So
// a node finds its backward pass by its name.
struct BackwardByName {
  static constexpr bool is_traceable = true;
  static inline std::unordered_map<std::string, variable_list (*)(const Pass&)>
      passes;

  static variable_list backward(
      AutogradContext* context,
      const variable_list& grads) {
    // Unpacking may run the forward pass again, which the guard is not for.
    const Pass pass{*context, grads, context->get_saved_variables()};
    std::optional<at::native::batched::StockGuard> switched_off;
    // What a formula saves may not depend on the switch: Note [Checkpointing].
    if (!is_on() && !at::native::batched::saves_through_hooks()) {
      switched_off.emplace();
    }
    return passes.at(context->saved_data.at("name").toStringRef())(pass);
  }
};

class OverlayNode final : public torch::autograd::CppNode<BackwardByName> {
 public:
  // Older releases hold nodes by shared_ptr, and newer ones by intrusive_ptr.
  using Pointer = decltype(std::declval<torch::autograd::Node&>().getptr());

  OverlayNode(const char* name, const variable_list& inputs) : name_(name) {
    set_next_edges(torch::autograd::collect_next_edges(inputs));
    is_variable_input_.assign(inputs.size(), true);
    ctx_.set_materialize_grads(false);
    ctx_.saved_data["name"] = name;
  }

  template <typename Self = OverlayNode>
  static auto make(const char* name, const variable_list& inputs) {
    if constexpr (
        std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
      // The deleter is found by its argument, and only such releases have it.
      return std::shared_ptr<Self>(
          new Self(name, inputs), [](Self* node) { deleteNode(node); });
    } else {
      return c10::make_intrusive<Self>(name, inputs);
    }
  }

  std::string name() const override {
    return name_;
  }

  void save(Saved saved) {
    for (const auto index : c10::irange(saved.options.size())) {
      ctx_.saved_data[std::to_string(index)] = saved.options[index];
    }
    set_ctx_grad_fn(getptr());
    ctx_.save_for_backward(std::move(saved.tensors));
    save_variables_to_ctx();
  }

  // Calls the user's node_creation_hook, in the releases that have one.
  void announce() {
    fire(getptr(), 0);
  }

 private:
  template <typename P>
  static auto fire(const P& node, int)
      -> decltype(fire_node_creation_hooks(node)) {
    fire_node_creation_hooks(node);
  }
  template <typename P>
  static void fire(const P&, ...) {}

  const char* const name_;
};

} // namespace aten_overlay
