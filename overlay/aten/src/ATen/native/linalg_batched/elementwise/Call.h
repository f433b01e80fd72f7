#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/elementwise/QuickTests.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>

#include <optional>

// What the hooks of Note [Elementwise ops on small matrices] share.

namespace at::native::batched {

// Whether the kernel can move such elements. Some ops raise an error for the
// other dtypes of these sizes.
inline bool is_movable(ScalarType dtype) {
  return dtype == kFloat || dtype == kDouble || dtype == kInt ||
      dtype == kLong || dtype == kComplexFloat || dtype == kComplexDouble;
}

inline bool fits_a_lane(const TensorBase& tensor) {
  return is_movable(tensor.scalar_type()) && tensor.element_size() <= 8;
}

// Adds an outer dimension to a call, or merges it into the one before. The
// first `fixed` dimensions stay as they are. stride_of(i) is that of input i.
template <typename F>
void add_dimension(
    ElementwiseCall& call,
    size_t fixed,
    int64_t size,
    const F& stride_of) {
  bool merges = call.sizes.size() > fixed;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    auto& strides = call.inputs[i].strides;
    const int64_t stride = stride_of(i);
    merges = merges && stride == call.sizes.back() * strides.back();
    strides.push_back(stride);
  }
  if (!merges) {
    call.sizes.push_back(size);
    return;
  }
  call.sizes.back() *= size;
  for (auto& input : call.inputs) {
    input.strides.pop_back();
  }
}

// The call that computes `result` from plain inputs that broadcast to it. There
// is none if they do not, or if the kernel cannot write to that result.
std::optional<ElementwiseCall> describe_call(
    std::initializer_list<const TensorBase*> inputs,
    const TensorBase& result);

// `gains` says whether the kernel beats the op's own.
Problem elementwise_problem(const TensorBase& result, bool gains);

// Runs the kernel if that is the route chosen.
bool try_call(const Problem&, Elementwise op, const ElementwiseCall& call);

} // namespace at::native::batched
