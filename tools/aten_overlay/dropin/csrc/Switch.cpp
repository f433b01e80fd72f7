#include "Switch.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <deque>

namespace aten_overlay {
namespace {

// Each thread numbers the nodes that it records.
struct Turn {
  uint64_t next_node;
  bool was_on;
  // The node that autograd was running at the time, if any.
  const void* during;
};
constexpr size_t kTurnsKept = 1024;
thread_local std::deque<Turn> turns;

} // namespace

void turn(bool on) {
  if (turns.size() == kTurnsKept) {
    turns.pop_front();
  }
  turns.push_back(
      {at::sequence_number::peek(),
       switched_on.exchange(on),
       torch::autograd::get_current_node().get()});
}

bool was_on_for_current_node() {
  const auto node = torch::autograd::get_current_node();
  // Code that turns the switch itself turns it again when it is recomputed.
  if (!node || node->thread_id() != at::RecordFunction::currentThreadId() ||
      turns.empty() || turns.back().during == node.get()) {
    return switched_on;
  }
  const auto next =
      std::partition_point(turns.begin(), turns.end(), [&](const Turn& past) {
        return past.next_node <= node->sequence_nr();
      });
  return next == turns.end() ? switched_on.load() : next->was_on;
}

} // namespace aten_overlay
