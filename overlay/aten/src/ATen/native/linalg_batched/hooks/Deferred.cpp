#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Deferred.h>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/MayBeDifferentiated.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <string>
#include <unordered_map>
#include <utility>

// See Note [Deferred gradients].

namespace at::native::batched {
namespace {

thread_local bool inside_deferred_call = false;

auto& deferred_hooks() {
  using Hook = std::function<TwoGradients(PackedArguments&)>;
  static std::unordered_map<std::string, Hook> hooks;
  return hooks;
}

std::vector<Tensor> fused_gradients(
    std::string_view name,
    const c10::List<std::optional<Tensor>>& tensors,
    IntArrayRef flags,
    TensorList /*like*/) {
  const auto hook = deferred_hooks().find(std::string(name));
  TORCH_CHECK_VALUE(
      hook != deferred_hooks().end(), "There is no fused gradient ", name);
  const NoGradGuard no_grad;
  // A dispatch mode turns lazy conjugation off for the ops that it runs.
  const auto keys = c10::impl::tls_local_dispatch_key_set();
  const c10::impl::ForceDispatchKeyGuard conjugates(
      keys.included_, keys.excluded_.remove(DispatchKey::Conjugate));
  const auto restore = c10::make_scope_exit(
      [before = std::exchange(inside_deferred_call, true)] {
        inside_deferred_call = before;
      });
  PackedArguments arguments;
  arguments.tensors = tensors;
  arguments.flags = flags.vec();
  std::vector<Tensor> gradients;
  for (const Tensor& gradient : hook->second(arguments)) {
    if (gradient.defined()) {
      gradients.push_back(gradient.resolve_conj().contiguous());
    }
  }
  return gradients;
}

TORCH_LIBRARY_FRAGMENT(batched_linalg, m) {
  m.def(
      "fused_gradients(str op, Tensor?[] tensors, int[] flags, Tensor[] like) "
      "-> Tensor[]",
      {Tag::flexible_layout});
  m.impl("fused_gradients", DispatchKey::CPU, &fused_gradients);
}

} // namespace

bool may_defer(const Tensor& matrices, Operands others) {
  using c10::impl::TorchDispatchModeKey, c10::impl::TorchDispatchModeTLS;
  if (!matrices.is_cpu() ||
      !TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FUNCTIONAL)) {
    return false;
  }
  std::vector<Tensor> tensors{matrices};
  std::copy_if(
      others.begin(),
      others.end(),
      std::back_inserter(tensors),
      [](const Tensor& tensor) { return tensor.defined(); });
  if (std::any_of(tensors.begin(), tensors.end(), may_be_differentiated)) {
    return false;
  }
  const auto test = Dispatcher::singleton().findSchema(
      {"batched_linalg::is_traced_by_inductor", ""});
  return test && test->typed<bool(TensorList)>().call(tensors);
}

bool is_deferred_call() {
  return inside_deferred_call;
}

void register_deferred(
    const Op& op,
    std::function<TwoGradients(PackedArguments&)> hook) {
  deferred_hooks().emplace(op.name, std::move(hook));
}

TwoGradients
defer(const Op& op, Operands like, const PackedArguments& arguments) {
  static const auto handle =
      Dispatcher::singleton()
          .findSchemaOrThrow("batched_linalg::fused_gradients", "")
          .typed<decltype(fused_gradients)>();
  std::vector<Tensor> shapes;
  for (const auto k : c10::irange(like.size())) {
    if (arguments.wanted[k]) {
      shapes.push_back(like.begin()[k]);
    }
  }
  const auto gradients =
      handle.call(op.name, arguments.tensors, arguments.flags, shapes);
  return {
      arguments.wanted[0] ? gradients.front() : Tensor(),
      arguments.wanted[1] ? gradients.back() : Tensor()};
}

} // namespace at::native::batched
