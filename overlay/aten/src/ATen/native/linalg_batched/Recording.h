#pragma once

#include <ATen/SavedTensorHooks.h>
#include <ATen/SequenceNumber.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>

// Note [Checkpointing]
// Checkpointing drops the tensors that autograd saves, and gets them back by
// running the same code again. It matches the two runs' tensors by their order.
// The second run may be under another dispatch mode, or come after the routes
// were switched. Both runs are under saved-tensor hooks, so two rules hold
// while there are such hooks:
//
// - No op is rewritten above autograd. Each saves what it does without the
//   routes.
// - During a backward pass, a switch reads as it did when the running node was
//   recorded. Eigenvectors would otherwise come back with other signs.

namespace at::native::batched {

inline bool has_saved_tensor_hooks() {
  return !SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

// Whether an op that is recorded now saves its tensors through hooks.
inline bool saves_through_hooks() {
  return has_saved_tensor_hooks() && c10::GradMode::is_enabled();
}

// The sequence number of the node that autograd is running, if this thread has
// recorded it. Each thread numbers its own nodes.
TORCH_API std::optional<uint64_t> running_node();

// A setting of the whole process that follows the second rule. There is one for
// each type T.
template <typename T>
class Switch {
 public:
  constexpr explicit Switch(T initial) : value_(initial) {}

  T get() const {
    const auto node = has_saved_tensor_hooks() ? running_node() : std::nullopt;
    return node ? at(*node) : value_.load(std::memory_order_relaxed);
  }

  // Returns the value that held before.
  T set(T next) {
    constexpr size_t kTurnsKept = 1024;
    if (turns().size() == kTurnsKept) {
      turns().pop_front();
    }
    turns().push_back(
        {sequence_number::peek(), running_node(), value_.exchange(next)});
    return turns().back().before;
  }

 private:
  struct Turn {
    uint64_t next_node;
    std::optional<uint64_t> during;
    T before;
  };

  static std::deque<Turn>& turns() {
    thread_local std::deque<Turn> of_this_thread;
    return of_this_thread;
  }

  T at(uint64_t node) const {
    const auto& all = turns();
    const auto next =
        std::partition_point(all.begin(), all.end(), [&](const Turn& turn) {
          return turn.next_node <= node;
        });
    // Code that turns the switch itself turns it again when it is recomputed.
    return next == all.end() || all.back().during == node ? value_.load()
                                                          : next->before;
  }

  std::atomic<T> value_;
};

} // namespace at::native::batched
