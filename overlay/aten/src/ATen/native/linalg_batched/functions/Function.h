#pragma once

#include <ATen/core/stack.h>
#include <ATen/native/linalg_batched/lapack/ScalarPlan.h>
#include <ATen/native/linalg_batched/routing/Problem.h>

#include <string>
#include <string_view>
#include <vector>

// Note [Functions that ATen lacks]
// Such a function is an op in torch.ops.batched_linalg. It is declared by a
// schema, whose tensors come first, and by a pattern of their sides:
//
//   "mm,nn,mn->mn"     takes A, B and C, and returns a matrix of C's shape
//   "nn,nn->n:real,nn" returns a real vector and a matrix
//
// A result has the inputs' dtype, unless it is marked as real, complex or long.
// Two letters follow from others: r is min(m, n), and s is n - 1.
//
// From that come the checks, the broadcasting of batches, the results and the
// kernel for meta tensors. The function's body runs on a GPU if its kernel
// takes the call there. Otherwise the tensors are copied to the CPU. The body
// reports a failure by a matrix's status, and the op raises. A compiler
// therefore cannot keep a result and drop its check. The op has no derivative
// of its own.

namespace at::native::batched {

struct FunctionCall {
  // These are plain tensors on one device. The outputs are contiguous.
  c10::SmallVector<Tensor, 4> inputs, outputs;
  // The arguments that follow the tensors.
  ArrayRef<IValue> options;
  // It has the shape of the batch. The body fills it with 0, or with k for the
  // function's k-th cause of failure, unless the function has no such causes.
  Tensor info;
  Problem problem{};
  // Any route but lanes means one matrix at a time.
  Route route = Route::Stock;
  c10::SmallVector<int, 4> input_ranks;

  MatrixBatch in(size_t i) const {
    return input(inputs[i], input_ranks[i], info.sizes());
  }
  MatrixBatch out(size_t i) const {
    const auto rank = static_cast<int>(outputs[i].dim() - info.dim());
    return output(outputs[i], rank, info.sizes());
  }
  MatrixBatch status() const {
    return output(info, 0, info.sizes());
  }

  bool has_failed() const {
    return has_nonzero(info);
  }
  // This is for a function that can also be computed by LAPACK, which beats a
  // ScalarPlan on all but small matrices.
  bool suits_kernel() const {
    constexpr int64_t kLongestScalarSide = 32;
    return route == Route::Lanes || size_of(problem) <= kLongestScalarSide;
  }
};

// A static Function registers its op as the library loads.
class Function {
 public:
  Function(
      const char* schema,
      std::string_view pattern,
      std::vector<const char*> causes,
      void (*describe)(Op&),
      void (*body)(const FunctionCall&));

  void operator()(const OperatorHandle& op, torch::jit::Stack& stack) const;

 private:
  struct Operand {
    std::string_view sides, kind;
  };
  class Sides;

  static std::vector<Operand> parse(std::string_view list);
  // Checks the arguments, and learns their sides and the shape of the batch.
  Sides admit(const OperatorHandle& op, ArrayRef<IValue> arguments) const;
  std::string wrong_shapes(const OperatorHandle& op, ArrayRef<IValue> arguments)
      const;
  Problem problem_of(ArrayRef<IValue> arguments, IntArrayRef batch) const;
  void compute(FunctionCall& call, ArrayRef<IValue> arguments) const;
  void raise_first_failure(const Tensor& info) const;

  const std::string name_;
  // Errors leave out the underscore that starts the name of an inner op.
  const char* const title_;
  const std::vector<Operand> inputs_, outputs_;
  const std::vector<const char*> causes_;
  const Op& op_;
  void (*const body_)(const FunctionCall&);
};

} // namespace at::native::batched

// Runs a kernel by the route of a call: in lanes, or else with a ScalarPlan. As
// in lanes, the dtype of the kernel's first argument chooses the entry type.
#define RUN_KERNEL(call, stub, kernel, first, ...)                  \
  ((call).route == Route::Lanes                                     \
       ? stub((call).info.device().type(), first, __VA_ARGS__)      \
       : with_scalar_lanes((first).dtype, [&](auto entry) {         \
           kernel<ScalarPlan<decltype(entry)>>(first, __VA_ARGS__); \
         }))
