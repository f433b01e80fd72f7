#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/autograd/Backward.h>

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>

// See Note [Backward ops].

namespace at::native::batched {
namespace {

using torch::jit::Stack;

// Whether a kernel may read a tensor in place of ops that would be recorded.
bool is_plain_constant(const Tensor* tensor) {
  constexpr DispatchKeySet kPlainCuda(
      {DispatchKey::CUDA,
       DispatchKey::ADInplaceOrView,
       DispatchKey::AutogradCUDA,
       DispatchKey::AutocastCUDA});
  const Tensor plain = tensor->is_conj() ? tensor->conj() : *tensor;
  return (is_plain_cpu(plain) || kPlainCuda.isSupersetOf(plain.key_set())) &&
      !may_be_differentiated(*tensor);
}

bool is_traced_by_inductor(ArrayRef<const Tensor*> tensors) {
  using c10::impl::TorchDispatchModeKey, c10::impl::TorchDispatchModeTLS;
  if (!TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FUNCTIONAL)) {
    return false;
  }
  std::vector<Tensor> list;
  for (const Tensor* tensor : tensors) {
    if (!tensor->is_cpu() || may_be_differentiated(*tensor)) {
      return false;
    }
    list.push_back(*tensor);
  }
  const auto test = Dispatcher::singleton().findSchema(
      {"batched_linalg::is_traced_by_inductor", ""});
  return test && test->typed<bool(TensorList)>().call(list);
}

// The number of matrices to route by. A graph for batches of any size is
// traced once for small ones, and once for large ones.
int64_t batch_to_route(c10::SymIntArrayRef shape) {
  constexpr int64_t kLarge = 64;
  c10::SymInt count = 1;
  for (const c10::SymInt& size : shape) {
    count *= size;
  }
  const auto known = count.maybe_as_int();
  return known ? *known : count >= kLarge ? kLarge : 1;
}

// The number of entries in the last dimensions, or 0 if a trace leaves it open.
int64_t known_entries(c10::SymIntArrayRef sides) {
  int64_t entries = 1;
  for (const c10::SymInt& side : sides) {
    entries *= side.maybe_as_int().value_or(0);
  }
  return entries;
}

class BoxedFunction final : public c10::OperatorKernel {
 public:
  using Function =
      std::function<void(const OperatorHandle&, DispatchKeySet, Stack&)>;
  explicit BoxedFunction(Function function) : function_(std::move(function)) {}

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    function_(op, keys, *stack);
  }

 private:
  Function function_;
};

} // namespace

std::optional<Problem>
backward_problem(const Op& op, const Tensor& matrices, Operands others) {
  if (matrices.dim() < 2 || !has_kernels(matrices.scalar_type()) ||
      matrices.sym_numel() == 0) {
    return std::nullopt;
  }
  const auto sizes = matrices.sym_sizes();
  const size_t depth = sizes.size() - 2;
  const auto shape = sizes.slice(0, depth);
  const ScalarType real = toRealValueType(matrices.scalar_type());
  Problem problem{
      &op,
      matrices.scalar_type(),
      /*batch=*/1,
      known_entries(sizes.slice(depth, 1)),
      known_entries(sizes.slice(depth + 1))};
  problem.on_gpu = matrices.is_cuda();
  if (problem.rows * problem.cols == 0 ||
      (problem.on_gpu && depth > kMaxGpuBatchDims)) {
    return std::nullopt;
  }
  for (const Tensor& other : others) {
    if (!other.defined()) {
      continue;
    }
    const int64_t rank = other.dim() - (matrices.dim() - 2);
    if (other.device() != matrices.device() || rank < 0 || rank > 2 ||
        other.sym_sizes().slice(0, depth) != shape ||
        (other.scalar_type() != kInt &&
         toRealValueType(other.scalar_type()) != real)) {
      return std::nullopt;
    }
    const int64_t entries = known_entries(other.sym_sizes().slice(depth));
    if (entries == 0) {
      return std::nullopt;
    }
    // The largest tensor counts.
    problem.cols = std::max(problem.cols, entries / problem.rows);
  }
  problem.batch = batch_to_route(shape);
  return problem;
}

BoxedBackwardOp::BoxedBackwardOp(
    const char* schema,
    void (*describe)(Op&),
    std::function<void(Run, Stack&)> run)
    : name_(schema, std::strcspn(schema, "(")),
      op_(declare(name_.c_str(), describe)) {
  // It is never destroyed, since the dispatcher may be gone by then.
  static auto* const library = new torch::Library(
      torch::Library::FRAGMENT,
      "batched_linalg",
      std::nullopt,
      __FILE__,
      __LINE__);
  const auto implement = [&](DispatchKey key, BoxedFunction::Function f) {
    library->impl(
        name_.c_str(),
        torch::dispatch(
            key,
            torch::CppFunction::makeFromBoxedFunctor(
                std::make_unique<BoxedFunction>(std::move(f)))));
  };
  library->def(schema, {Tag::flexible_layout});
  implement(DispatchKey::Meta, [run](auto&, auto, Stack& stack) {
    run(Run::Shapes, stack);
  });
  implement(
      DispatchKey::CompositeExplicitAutograd, [run](auto&, auto, Stack& stack) {
        const NoGradGuard no_grad;
        // A dispatch mode turns lazy conjugation off for the ops that it runs.
        const auto keys = c10::impl::tls_local_dispatch_key_set();
        const c10::impl::ForceDispatchKeyGuard conjugates(
            keys.included_, keys.excluded_.remove(DispatchKey::Conjugate));
        run(Run::Kernel, stack);
      });
  implement(
      DispatchKey::Autograd,
      [run](const OperatorHandle& op, DispatchKeySet keys, Stack& stack) {
        for (const IValue& argument :
             torch::jit::last(stack, op.schema().arguments().size())) {
          if (argument.isTensor() &&
              may_be_differentiated(argument.toTensor())) {
            return run(Run::Formula, stack);
          }
        }
        const AutoDispatchBelowADInplaceOrView guard;
        op.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
      });
}

BoxedBackwardOp::Caller BoxedBackwardOp::caller_with(const Tensors& tensors) {
  if (policy() == Policy::Stock) {
    return Caller::Other;
  }
  if (c10::impl::dispatch_mode_enabled()) {
    return is_traced_by_inductor(tensors) ? Caller::Inductor : Caller::Other;
  }
  return std::all_of(tensors.begin(), tensors.end(), is_plain_constant)
      ? Caller::Eager
      : Caller::Other;
}

bool BoxedBackwardOp::takes_kernel(Caller caller, const Problem& problem) {
  const auto least = problem.op->least_batch;
  return (!least || problem.batch >= least(problem)) &&
      (caller == Caller::Eager ? choose_route(problem) : peek_route(problem)) ==
      Route::Lanes;
}

bool BoxedBackwardOp::graph_takes_kernel(
    const Tensors& tensors,
    const Problem& problem) {
  if (!AT_BATCHED_LANES_ENABLED() || problem.on_gpu ||
      size_of(problem) > std::min(kMaxLaneSize, problem.op->longest_side) ||
      !std::all_of(tensors.begin(), tensors.end(), is_plain_constant)) {
    return false;
  }
  record_route(problem, Route::Lanes, "chosen when the graph was compiled");
  return true;
}

void BoxedBackwardOp::call_op(Stack& stack) const {
  Dispatcher::singleton()
      .findSchemaOrThrow(("batched_linalg::" + name_).c_str(), "")
      .callBoxed(&stack);
}

} // namespace at::native::batched
