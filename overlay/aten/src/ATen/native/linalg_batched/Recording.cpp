#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/Recording.h>

#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

namespace at::native::batched {

std::optional<uint64_t> running_node() {
  const auto node = torch::autograd::get_current_node();
  return node && node->thread_id() == RecordFunction::currentThreadId()
      ? std::optional(node->sequence_nr())
      : std::nullopt;
}

} // namespace at::native::batched
