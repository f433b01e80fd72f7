#pragma once

#include <ATen/core/List.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/routing/Op.h>

#include <array>
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

// Note [Deferred gradients]
// While torch.compile traces a backward pass, its tensors have no data. A hook
// that would take lanes then puts the op batched_linalg::fused_gradients into
// the graph, with its own name and arguments. When the graph runs, that op
// calls the hook again, which may no longer decline.
//
// Only Inductor's graphs get the op, since other tracers may hand theirs to a
// runtime that lacks it. torch/linalg/_deferred_gradients.py tells them apart.

namespace at::native::batched {

// Whether Inductor is tracing these tensors, of which some may be undefined.
bool may_defer(const Tensor& matrices, Operands others);

// Whether this thread is inside the op.
bool is_deferred_call();

// A hook's arguments, in the form that the op takes.
class PackedArguments {
 public:
  c10::List<std::optional<Tensor>> tensors;
  std::vector<int64_t> flags;
  std::array<bool, 2> wanted{true, true};

  void put(const Tensor& tensor) {
    tensors.push_back(tensor.defined() ? std::optional(tensor) : std::nullopt);
  }
  void put(bool flag) {
    flags.push_back(flag);
  }
  void put(std::array<bool, 2> pair) {
    wanted = pair;
    flags.insert(flags.end(), pair.begin(), pair.end());
  }

  template <typename T>
  T take() {
    if constexpr (std::is_same_v<T, Tensor>) {
      return tensors.get(next_tensor_++).value_or(Tensor());
    } else if constexpr (std::is_same_v<T, bool>) {
      return flags.at(next_flag_++) != 0;
    } else {
      return {take<bool>(), take<bool>()};
    }
  }

 private:
  size_t next_tensor_ = 0, next_flag_ = 0;
};

using TwoGradients = std::array<Tensor, 2>;

void register_deferred(
    const Op& op,
    std::function<TwoGradients(PackedArguments&)> hook);

// Each gradient that is wanted will have the shape of a tensor in `like`.
TwoGradients
defer(const Op& op, Operands like, const PackedArguments& arguments);

// Registers a hook under its op's name, and stands in for it during a trace.
template <typename Result, typename... Args>
class Deferred {
 public:
  Deferred(const Op& op, std::optional<Result> (*hook)(Args...)) : op_(op) {
    register_deferred(op, [hook](PackedArguments& packed) -> TwoGradients {
      // Braces make the arguments come out in order.
      const std::tuple<std::decay_t<Args>...> arguments{
          packed.take<std::decay_t<Args>>()...};
      const Result result = std::apply(hook, arguments).value();
      if constexpr (kIsPair) {
        return {std::get<0>(result), std::get<1>(result)};
      } else {
        return {result};
      }
    });
  }

  Result operator()(Operands like, Args... arguments) const {
    PackedArguments packed;
    (packed.put(arguments), ...);
    const auto [first, second] = defer(op_, like, packed);
    if constexpr (kIsPair) {
      return {first, second};
    } else {
      return first;
    }
  }

 private:
  static constexpr bool kIsPair = !std::is_same_v<Result, Tensor>;
  const Op& op_;
};

} // namespace at::native::batched
