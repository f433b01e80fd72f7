#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>

#include <ATen/ExpandUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <array>
#include <cstring>

// See Note [Functions that ATen lacks].

namespace at::native::batched {

// The sizes that the letters of a pattern stand for in one call.
class Function::Sides {
 public:
  SymDimVector batch;

  void learn(char letter, const c10::SymInt& size) {
    if (auto& known = sizes_[letter - 'a']; !known) {
      known = size;
    }
  }

  c10::SymInt operator[](char letter) const {
    return letter == 'r' ? (*this)['m'].min((*this)['n'])
        : letter == 's'  ? ((*this)['n'] - 1).max(0)
                         : *sizes_[letter - 'a'];
  }

 private:
  std::array<std::optional<c10::SymInt>, 26> sizes_;
};

namespace {

class FunctionKernel final : public c10::OperatorKernel {
 public:
  explicit FunctionKernel(const Function& function) : function_(function) {}

  void operator()(
      const OperatorHandle& op,
      DispatchKeySet,
      torch::jit::Stack* stack) {
    function_(op, *stack);
  }

 private:
  const Function& function_;
};

ScalarType dtype_of_kind(std::string_view kind, ScalarType dtype) {
  return kind == "real"   ? toRealValueType(dtype)
      : kind == "complex" ? toComplexType(dtype)
      : kind == "long"    ? kLong
                          : dtype;
}

bool gpu_takes(Problem problem) {
  problem.on_gpu = true;
  return peek_route(problem) == Route::Lanes;
}

} // namespace

std::vector<Function::Operand> Function::parse(std::string_view list) {
  std::vector<Operand> operands;
  for (size_t begin = 0; begin <= list.size();) {
    const std::string_view word =
        list.substr(begin, list.find(',', begin) - begin);
    const size_t colon = word.find(':');
    operands.push_back(
        {word.substr(0, colon),
         colon < word.size() ? word.substr(colon + 1) : std::string_view()});
    begin += word.size() + 1;
  }
  return operands;
}

Function::Function(
    const char* schema,
    std::string_view pattern,
    std::vector<const char*> causes,
    void (*describe)(Op&),
    void (*body)(const FunctionCall&))
    : name_(schema, std::strcspn(schema, "(")),
      title_(name_.c_str() + (name_[0] == '_')),
      inputs_(parse(pattern.substr(0, pattern.find("->")))),
      outputs_(parse(pattern.substr(pattern.find("->") + 2))),
      causes_(std::move(causes)),
      op_(declare(name_.c_str(), describe)),
      body_(body) {
  // It is never destroyed, since the dispatcher may be gone by then.
  static auto* const library = new torch::Library(
      torch::Library::FRAGMENT,
      "batched_linalg",
      std::nullopt,
      __FILE__,
      __LINE__);
  library->def(schema, {Tag::flexible_layout});
  for (const auto key :
       {DispatchKey::CompositeExplicitAutograd, DispatchKey::Meta}) {
    library->impl(
        name_.c_str(),
        torch::dispatch(
            key,
            torch::CppFunction::makeFromBoxedFunctor(
                std::make_unique<FunctionKernel>(*this))));
  }
}

std::string Function::wrong_shapes(
    const OperatorHandle& op,
    ArrayRef<IValue> arguments) const {
  std::string expected, found;
  for (const auto i : c10::irange(inputs_.size())) {
    const char* const joint = i == 0 ? ""
        : i + 1 < inputs_.size()     ? ", "
                                     : " and ";
    expected +=
        c10::str(joint, op.schema().arguments()[i].name(), " of shape (*");
    for (const char letter : inputs_[i].sides) {
      expected += letter == 's' ? ", n - 1" : c10::str(", ", letter);
    }
    expected += ")";
    found += c10::str(joint, arguments[i].toTensor().sym_sizes());
  }
  return c10::str(title_, ": expected ", expected, ", got ", found);
}

Function::Sides Function::admit(
    const OperatorHandle& op,
    ArrayRef<IValue> arguments) const {
  const Tensor& first = arguments[0].toTensor();
  Sides sides;
  for (const auto i : c10::irange(inputs_.size())) {
    const Tensor& tensor = arguments[i].toTensor();
    TORCH_CHECK(
        has_kernels(tensor.scalar_type()),
        title_,
        ": expected a floating point or complex tensor, got ",
        tensor.scalar_type());
    TORCH_CHECK(
        tensor.dtype() == first.dtype() && tensor.device() == first.device(),
        title_,
        ": expected tensors of one dtype on one device, got ",
        first.scalar_type(),
        " on ",
        first.device(),
        " and ",
        tensor.scalar_type(),
        " on ",
        tensor.device());
    const std::string_view letters = inputs_[i].sides;
    const auto sizes = tensor.sym_sizes();
    TORCH_CHECK(sizes.size() >= letters.size(), wrong_shapes(op, arguments));
    const auto batch = sizes.slice(0, sizes.size() - letters.size());
    sides.batch = i == 0 ? SymDimVector(batch)
                         : infer_size_symdimvector(sides.batch, batch);
    for (const auto d : c10::irange(letters.size())) {
      sides.learn(letters[d], sizes[batch.size() + d]);
    }
  }
  for (const auto i : c10::irange(inputs_.size())) {
    const std::string_view letters = inputs_[i].sides;
    const auto sizes = arguments[i].toTensor().sym_sizes();
    for (const auto d : c10::irange(letters.size())) {
      TORCH_CHECK(
          sizes[sizes.size() - letters.size() + d] == sides[letters[d]],
          wrong_shapes(op, arguments));
    }
  }
  return sides;
}

void Function::raise_first_failure(const Tensor& info) const {
  const Tensor statuses = info.cpu();
  const int32_t* const begin = statuses.const_data_ptr<int32_t>();
  const int32_t* const failure = std::find_if(
      begin, begin + info.numel(), [](int32_t status) { return status != 0; });
  TORCH_CHECK_LINALG(
      false,
      title_,
      info.dim() > 0 ? c10::str(": (Batch element ", failure - begin, ")") : "",
      ": ",
      causes_.at(*failure - 1));
}

Problem Function::problem_of(ArrayRef<IValue> arguments, IntArrayRef batch)
    const {
  const ScalarType dtype = arguments[0].toTensor().scalar_type();
  Problem problem{&op_, dtype, c10::multiply_integers(batch), 1, 1};
  problem.without_lanes = Route::Lapack;
  for (const auto i : c10::irange(inputs_.size())) {
    const Tensor& tensor = arguments[i].toTensor();
    const auto rank = static_cast<int>(inputs_[i].sides.size());
    problem.rows = std::max(problem.rows, rank > 0 ? tensor.size(-rank) : 1);
    problem.cols = std::max(problem.cols, rank > 1 ? tensor.size(-1) : 1);
    if (tensor.numel() == 0) {
      problem.obstacle = "an input is empty";
    }
  }
  return problem;
}

void Function::compute(FunctionCall& call, ArrayRef<IValue> arguments) const {
  const auto is_empty = [](const Tensor& t) { return t.numel() == 0; };
  if (std::all_of(call.outputs.begin(), call.outputs.end(), is_empty)) {
    return;
  }
  const Device device = call.info.device();
  for (const auto i : c10::irange(inputs_.size())) {
    const Tensor& tensor = arguments[i].toTensor();
    call.inputs.push_back(
        is_plain_cpu(tensor) ? tensor
                             : tensor.resolve_conj().resolve_neg().to(device));
    call.input_ranks.push_back(static_cast<int>(inputs_[i].sides.size()));
  }
  call.options = arguments.slice(inputs_.size());
  call.route = choose_route(call.problem);
  body_(call);
  if (!causes_.empty() && call.has_failed()) {
    raise_first_failure(call.info);
  }
}

void Function::operator()(const OperatorHandle& op, torch::jit::Stack& stack)
    const {
  const AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  const auto arguments =
      torch::jit::last(stack, op.schema().arguments().size());
  const Sides sides = admit(op, arguments);
  const Tensor first = arguments[0].toTensor();

  FunctionCall call;
  const bool has_data = !first.is_meta();
  if (has_data) {
    call.problem = problem_of(arguments, C10_AS_INTARRAYREF_SLOW(sides.batch));
    call.problem.on_gpu = first.is_cuda() &&
        sides.batch.size() <= kMaxGpuBatchDims && gpu_takes(call.problem);
  }
  const bool on_host = has_data && !call.problem.on_gpu;
  const auto make = [&](c10::SymIntArrayRef sizes, ScalarType dtype) {
    return on_host
        ? Tensor(at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(sizes), dtype))
        : first.new_empty_symint(sizes, first.options().dtype(dtype));
  };
  for (const Operand& result : outputs_) {
    SymDimVector sizes = sides.batch;
    for (const char letter : result.sides) {
      sizes.push_back(sides[letter]);
    }
    call.outputs.push_back(
        make(sizes, dtype_of_kind(result.kind, first.scalar_type())));
  }
  if (has_data) {
    const c10::OptionalDeviceGuard current(
        on_host ? std::nullopt : std::optional(first.device()));
    call.info = make(sides.batch, kInt);
    compute(call, arguments);
  }
  torch::jit::drop(stack, arguments.size());
  for (Tensor& result : call.outputs) {
    stack.emplace_back(
        on_host && !first.is_cpu() ? result.to(first.device())
                                   : std::move(result));
  }
}

} // namespace at::native::batched
