// Puts a hook ahead of one of the host's derivative formulas, as the patches do
// in a wheel. The host records its own node. That is then replaced by a node of
// a derived class, which takes over what the first one has saved.
#pragma once

#include "Install.h"

#include <ATen/native/linalg_batched/routing/Routing.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/generated/Functions.h>

#include <optional>
#include <tuple>

namespace aten_overlay {

using at::Tensor;
using torch::autograd::Node;
using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
using Gradients = std::optional<variable_list>;

// Older releases hold nodes by shared_ptr, and newer ones by intrusive_ptr.
using NodePointer = decltype(std::declval<Node&>().getptr());

template <typename T>
auto make_node() {
  if constexpr (std::is_same_v<NodePointer, std::shared_ptr<Node>>) {
    // The deleter is found by its argument, and only such releases have it.
    return std::shared_ptr<T>(new T(), [](T* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>();
  }
}

inline bool replaces_formulas() {
  using namespace at::native::batched;
  return is_on() && policy() != Policy::Stock;
}

inline bool has_tangent(const Tensor& tensor) {
  return tensor._fw_grad(/*level=*/0).defined();
}

template <typename Other>
bool has_tangent(const Other&) {
  return false;
}

template <typename Rule, typename = void>
constexpr bool has_gradients = false;
template <typename Rule>
constexpr bool has_gradients<Rule, std::void_t<decltype(&Rule::gradients)>> =
    true;

template <typename Rule, typename = void>
constexpr bool has_renew = false;
template <typename Rule>
constexpr bool has_renew<Rule, std::void_t<decltype(&Rule::renew)>> = true;

// Makes a node save these values, in the order of its rule.
template <typename Rule, typename... Values>
void save_in(typename Rule::Host& node, const Values&... values) {
  const auto saved = [&](const auto& value) {
    if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
      return SavedVariable(
          value,
          /*is_output=*/value.defined() && value.grad_fn().get() == &node);
    } else {
      return value;
    }
  };
  Rule::saved(node) = std::tuple{saved(values)...};
}

// A Rule describes one formula. The last two members are optional.
//
//   Host                               the class of the host's node
//   saved(node)                        references to all that it saves
//   gradients(node, grads, saved...)   the hook, which may return nothing
//   renew(saved...)                    may replace some for the host's formula
template <typename Rule>
struct HookedNode final : Rule::Host {
  using Host = typename Rule::Host;

  variable_list apply(variable_list&& grads) override {
    if (!replaces_formulas()) {
      return Host::apply(std::move(grads));
    }
    std::unique_lock<std::mutex> lock(this->mutex_);
    bool has_hooks = false;
    auto values = std::apply(
        [&](auto&... member) {
          return std::tuple{unpack(member, has_hooks)...};
        },
        Rule::saved(*this));
    Gradients gradients = std::apply(
        [&](const auto&... value) {
          return Rule::gradients(*this, grads, value...);
        },
        values);
    if (gradients) {
      return *std::move(gradients);
    }
    lock.unlock();
    bool is_renewed = false;
    if constexpr (has_renew<Rule>) {
      is_renewed = std::apply(Rule::renew, values);
    }
    if (!has_hooks && !is_renewed) {
      return Host::apply(std::move(grads));
    }
    // Checkpointing allows a tensor to be unpacked only once. So the host's
    // formula runs in a node of its own, which is given the unpacked tensors.
    const auto twin = make_node<Host>();
    twin->set_next_edges(torch::autograd::edge_list(this->next_edges()));
    std::apply(
        [&](const auto&... value) { save_in<Rule>(*twin, value...); }, values);
    return twin->apply(std::move(grads));
  }

 private:
  Tensor unpack(const SavedVariable& member, bool& has_hooks) {
    has_hooks |= member.has_hooks();
    return member.unpack(this->getptr());
  }
  template <typename Other>
  static Other unpack(const Other& member, bool&) {
    return member;
  }
};

template <typename... Members>
constexpr size_t room_for(std::tuple<Members&...>*) {
  return (sizeof(Members) + ...) + 2 * alignof(void*) - 1;
}

// Whether the host's node has just the members that the rule names. If it has
// not, that release keeps its own formula.
template <typename Rule, typename = void>
constexpr bool knows_node = false;
template <typename Rule>
constexpr bool knows_node<
    Rule,
    std::void_t<decltype(Rule::saved(std::declval<typename Rule::Host&>()))>> =
    sizeof(typename Rule::Host) <= sizeof(Node) +
        room_for(static_cast<decltype(Rule::saved(
                     std::declval<typename Rule::Host&>()))*>(nullptr));

// Replaces the node that the host has just recorded for some results.
template <typename Rule, typename... Results>
void hook_node(const Tensor& first, const Results&... others) {
  if constexpr (knows_node<Rule> && has_gradients<Rule>) {
    const NodePointer old = first.grad_fn();
    const auto* recorded = old.get();
    if (!recorded || typeid(*recorded) != typeid(typename Rule::Host)) {
      return;
    }
    const auto node = make_node<HookedNode<Rule>>();
    node->set_next_edges(torch::autograd::edge_list(old->next_edges()));
    Rule::saved(*node) = std::apply(
        [](auto&... member) { return std::tuple{std::move(member)...}; },
        Rule::saved(static_cast<typename Rule::Host&>(*old)));
    for (const Tensor& result : {first, others...}) {
      if (result.grad_fn() == old) {
        torch::autograd::set_history(result, node);
      }
    }
  }
}

template <typename Rule, typename... Results>
void hook_node(const std::tuple<Results...>& results) {
  std::apply([](const auto&... r) { hook_node<Rule>(r...); }, results);
}

} // namespace aten_overlay
