#pragma once

#include <ATen/SavedTensorHooks.h>
#include <c10/core/GradMode.h>

#include <atomic>
#include <deque>
#include <mutex>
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

// A place in the order in which one thread records its nodes.
struct NodePlace {
  uint64_t thread, number;

  bool operator==(const NodePlace& other) const {
    return thread == other.thread && number == other.number;
  }
};

// The place of the next node that this thread will record.
TORCH_API NodePlace next_node();
// The place of the node that autograd is running. A GPU's nodes run in another
// thread than the one that has recorded them.
TORCH_API std::optional<NodePlace> running_node();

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
    const std::lock_guard lock(mutex_);
    if (turns().size() == kTurnsKept) {
      turns().pop_front();
    }
    turns().push_back({next_node(), running_node(), value_.exchange(next)});
    return turns().back().before;
  }

 private:
  struct Turn {
    NodePlace next;
    std::optional<NodePlace> during;
    T before;
  };

  // It is never destroyed, because threads may still run as the process ends.
  static std::deque<Turn>& turns() {
    static auto* const all = new std::deque<Turn>;
    return *all;
  }

  // Undoes the turns that the node's thread has made since recording it.
  T at(NodePlace node) const {
    const std::lock_guard lock(mutex_);
    std::optional<T> then;
    for (auto turn = turns().rbegin(); turn != turns().rend(); ++turn) {
      // Code that turns the switch itself turns it again when it is recomputed.
      if (!then && turn->during == node) {
        break;
      }
      if (turn->next.thread == node.thread) {
        if (turn->next.number <= node.number) {
          break;
        }
        then = turn->before;
      }
    }
    return then.value_or(value_.load());
  }

  mutable std::mutex mutex_;
  std::atomic<T> value_;
};

} // namespace at::native::batched
