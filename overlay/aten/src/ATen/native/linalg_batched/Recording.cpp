#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/Recording.h>

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

namespace at::native::batched {

NodePlace next_node() {
  return {RecordFunction::currentThreadId(), sequence_number::peek()};
}

std::optional<NodePlace> running_node() {
  const auto node = torch::autograd::get_current_node();
  return node ? std::optional(NodePlace{node->thread_id(), node->sequence_nr()})
              : std::nullopt;
}

} // namespace at::native::batched
