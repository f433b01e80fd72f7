#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Call.h>

#include <ATen/native/linalg_batched/Operands.h>

namespace at::native {

DEFINE_DISPATCH(tiled_elementwise_stub);

namespace batched {
namespace {

const Op& kElementwise = declare("elementwise", [](Op& op) {
  op.fallback = Fallback::OwnKernel;
  op.is_minor = true;
});

// The stride of a tensor along a dimension of the shape that it broadcasts to,
// or -1 if it does not broadcast.
int64_t stride_along(const TensorBase& tensor, IntArrayRef shape, int64_t d) {
  const int64_t own = d - static_cast<int64_t>(shape.size()) + tensor.dim();
  const int64_t size = own < 0 ? 1 : tensor.sizes()[own];
  return size == 1 ? 0 : size == shape[d] ? tensor.strides()[own] : -1;
}

// Where an input lies partly on the result, the order of the loops shows.
bool can_feed(const TensorBase& input, const TensorBase& result) {
  for (const auto d : c10::irange(result.dim())) {
    if (stride_along(input, result.sizes(), d) < 0) {
      return false;
    }
  }
  return input.dim() <= result.dim() &&
      (!may_overlap(input, result) || coincide(input, result));
}

} // namespace

std::optional<ElementwiseCall> describe_call(
    std::initializer_list<const TensorBase*> inputs,
    const TensorBase& result) {
  std::optional<ElementwiseCall> call;
  if (!is_plain_cpu(result) || !result.is_non_overlapping_and_dense() ||
      result.numel() < 2 ||
      !std::all_of(inputs.begin(), inputs.end(), [&](const TensorBase* input) {
        return can_feed(*input, result);
      })) {
    return call;
  }
  call.emplace();
  // This comes first, since it may move a tensor that is copied on write.
  call->output = result.mutable_data_ptr();
  call->element_size = result.element_size();
  for (const TensorBase* input : inputs) {
    auto& own = call->inputs.emplace_back();
    own.data = input->const_data_ptr();
    own.element_size = input->element_size();
  }
  const IntArrayRef shape = result.sizes(), strides = result.strides();
  DimVector order;
  for (const auto d : c10::irange(result.dim())) {
    if (shape[d] > 1) {
      order.push_back(d);
    }
  }
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
    return strides[i] < strides[j];
  });
  for (const int64_t d : order) {
    add_dimension(*call, /*fixed=*/0, shape[d], [&](size_t i) {
      return stride_along(*inputs.begin()[i], shape, d);
    });
  }
  if (call->sizes.size() == 1 || call->sizes[0] > kLongestElementwiseRow) {
    call->sizes.insert(call->sizes.begin(), 1);
    for (auto& input : call->inputs) {
      const int64_t stride = input.strides[0];
      input.strides.insert(input.strides.begin(), stride);
    }
  }
  return call;
}

Problem elementwise_problem(const TensorBase& result, bool gains) {
  Problem problem{&kElementwise, result.scalar_type(), 1, 1, result.numel()};
  problem.tiling = gains ? Tiling::BeatsLanes : Tiling::Slow;
  return problem;
}

bool try_call(
    const Problem& problem,
    Elementwise op,
    const ElementwiseCall& call) {
  return choose_route(problem) == Route::Tiled &&
      tiled_elementwise_stub(kCPU, op, call);
}

} // namespace batched
} // namespace at::native
