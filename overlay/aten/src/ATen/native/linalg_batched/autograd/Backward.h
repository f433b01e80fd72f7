#pragma once

#include <ATen/Context.h>
#include <ATen/core/stack.h>
#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/Recording.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

#include <array>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

// Note [Backward ops]
// Each gradient is one function, such as inv_backward, which autograd's formula
// for the op calls. It can be computed in two ways.
//
// Its formula is a chain of differentiable ops, each of which passes over the
// batch and allocates its result. Its kernel makes one pass in lanes, but has
// no derivative, and tracers cannot see into it. So the kernel runs only on
// plain tensors, and only if the gradient will not be differentiated again.
//
// The function is also an op of the dispatcher, batched_linalg::inv_backward.
// Where Inductor traces a call that would take the kernel, that op goes into
// the graph. Other tracers get the formula, since they may hand their graphs to
// a runtime that lacks the op. torch/linalg/_backward_ops.py tells them apart.
//
// A name such as gX is the gradient with respect to X, and may be undefined.

namespace at::native::batched {

// The gradients of two arguments, and which of them to make.
using TwoGradients = std::tuple<Tensor, Tensor>;
using Wanted = std::array<bool, 2>;

// Whether autograd is to call these functions for a tensor, and not its own
// formulas. Under checkpointing that may not depend on the switch.
inline bool takes_backward_ops(const Tensor& tensor) {
  return routes_are_on_for(tensor) ||
      (has_proven_routes(tensor) && saves_through_hooks());
}

// Formulas and kernels alike are a few products and solves, so one cost serves.
inline void describe_backward_op(Op& op) {
  op.goes_by_area = true;
  op.lane_cost = {0.6, 0.9, /*fewest=*/1, /*growth=*/2};
  op.fallback = Fallback::OwnKernel;
  op.gpu.side = 16;
}

// The least_batch of a kernel that takes other steps than its formula, and so
// rounds differently. In float32 a plain tensor's gradient would then differ
// visibly from that of a subclass, or under vmap. So a few matrices take the
// formula under every policy.
inline int64_t fewest_unlike_formula(const Problem& problem) {
  return problem.dtype == kFloat ? 16 : 1;
}

// The problem to route, if the op's kernel can take these tensors. The `others`
// may be undefined, and have to be of the batch of `matrices` if they are not.
std::optional<Problem>
backward_problem(const Op& op, const Tensor& matrices, Operands others);

// The part of a BackwardOp that does not depend on its signature.
class BoxedBackwardOp {
 protected:
  using Stack = torch::jit::Stack;
  using Tensors = c10::SmallVector<const Tensor*, 8>;
  // The ways in which the dispatcher's op is run.
  enum class Run { Kernel, Formula, Shapes };
  enum class Caller { Eager, Inductor, Other };

  BoxedBackwardOp(
      const char* schema,
      void (*describe)(Op&),
      std::function<void(Run, Stack&)> run);

  static Caller caller_with(const Tensors& tensors);
  static bool takes_kernel(Caller caller, const Problem& problem);
  // The same question when a compiled graph runs, where costs no longer count.
  static bool graph_takes_kernel(
      const Tensors& tensors,
      const Problem& problem);
  void call_op(Stack& stack) const;

  static void collect(Tensors& tensors, const Tensor& tensor) {
    if (tensor.defined()) {
      tensors.push_back(&tensor);
    }
  }
  template <typename Other>
  static void collect(Tensors&, const Other&) {}

  template <typename T>
  static IValue box(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value.defined() ? IValue(value) : IValue();
    } else {
      return IValue(value);
    }
  }

  template <typename T>
  static T unbox(const IValue& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value.isNone() ? Tensor() : value.toTensor();
    } else {
      return IValue(value).to<T>();
    }
  }

  const std::string name_;
  const Op& op_;
};

// `Call` is an aggregate of the arguments, with these members:
//
//   kSchema       the schema of the dispatcher's op
//   formula()     the gradients, by differentiable ops
//   problem(op)   a backward_problem()
//   kernel()      the gradients, in lanes
//   shapes()      for each gradient that is made, a tensor of its shape
template <typename Call, typename Signature>
class BackwardOp;

template <typename Call, typename Result, typename... Args>
class BackwardOp<Call, Result(Args...)> : BoxedBackwardOp {
 public:
  explicit BackwardOp(void (*describe)(Op&))
      : BoxedBackwardOp(Call::kSchema, describe, [this](Run way, Stack& stack) {
          run(way, stack, std::index_sequence_for<Args...>());
        }) {}

  Result operator()(Args... args) const {
    const Call call{args...};
    const Caller caller = caller_with(tensors_among(args...));
    const auto problem =
        caller == Caller::Other ? std::nullopt : call.problem(op_);
    if (!problem || !takes_kernel(caller, *problem)) {
      return formula_of(call);
    }
    if (caller == Caller::Eager) {
      return call.kernel();
    }
    Stack stack{box(args)...};
    call_op(stack);
    if constexpr (std::is_same_v<Result, Tensor>) {
      return unbox<Tensor>(stack[0]);
    } else {
      return {unbox<Tensor>(stack[0]), unbox<Tensor>(stack[1])};
    }
  }

 private:
  static Tensors tensors_among(Args... args) {
    Tensors tensors;
    (collect(tensors, args), ...);
    return tensors;
  }

  static Result formula_of(const Call& call) {
    const NoTF32Guard full_precision;
    return call.formula();
  }

  template <size_t... I>
  void run(Run way, Stack& stack, std::index_sequence<I...>) const {
    const std::tuple<std::decay_t<Args>...> args{unbox<std::decay_t<Args>>(
        torch::jit::peek(stack, I, sizeof...(Args)))...};
    torch::jit::drop(stack, sizeof...(Args));
    const Call call{std::get<I>(args)...};
    const auto problem = way == Run::Kernel ? call.problem(op_) : std::nullopt;
    const bool fits = problem &&
        graph_takes_kernel(std::apply(tensors_among, args), *problem);
    const Result result = way == Run::Shapes ? call.shapes()
        : fits                               ? call.kernel()
                                             : formula_of(call);
    const auto push = [&](const Tensor& gradient) {
      stack.push_back(
          !gradient.defined() ? IValue()
              : way == Run::Shapes
              ? IValue(gradient.new_empty_symint(gradient.sym_sizes()))
              : IValue(gradient.resolve_conj().contiguous()));
    };
    if constexpr (std::is_same_v<Result, Tensor>) {
      push(result);
    } else {
      push(std::get<0>(result));
      push(std::get<1>(result));
    }
  }
};

inline TwoGradients only(Wanted wanted, const Tensor& a, const Tensor& b) {
  return {wanted[0] ? a : Tensor(), wanted[1] ? b : Tensor()};
}

// Describes the tensors of one kernel call, which have the batch of `matrices`.
class KernelOperands {
 public:
  explicit KernelOperands(const Tensor& matrices) : matrices_(matrices) {}

  DeviceType device() const {
    return matrices_.device().type();
  }

  MatrixBatch read(const Tensor& tensor) {
    const IntArrayRef shape = batch_shape(matrices_);
    const Tensor& plain =
        tensor.is_conj() ? copies_.emplace_back(tensor.resolve_conj()) : tensor;
    return input(plain, static_cast<int>(tensor.dim() - shape.size()), shape);
  }

  std::optional<MatrixBatch> read_if_defined(
      const Tensor& tensor,
      bool transposed = false) {
    return tensor.defined() ? std::optional(read(tensor).transposed(transposed))
                            : std::nullopt;
  }

  // Makes a contiguous gradient with these sides for each matrix.
  MatrixBatch write(Tensor& gradient, IntArrayRef sides) const {
    const IntArrayRef shape = batch_shape(matrices_);
    gradient = empty_beside(
        matrices_, with_sides(shape, sides), matrices_.scalar_type());
    return output(gradient, static_cast<int>(sides.size()), shape);
  }

  std::optional<MatrixBatch> write_if(
      bool wanted,
      Tensor& gradient,
      IntArrayRef sides,
      bool transposed = false) const {
    return wanted ? std::optional(write(gradient, sides).transposed(transposed))
                  : std::nullopt;
  }

 private:
  const Tensor& matrices_;
  c10::SmallVector<Tensor, 2> copies_;
};

inline IntArrayRef sides_of(const Tensor& tensor, int64_t rank = 2) {
  return tensor.sizes().slice(tensor.dim() - rank);
}

} // namespace at::native::batched
