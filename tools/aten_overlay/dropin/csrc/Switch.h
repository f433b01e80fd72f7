// Whether the drop-in's hooks are on.
#pragma once

#include <ATen/SavedTensorHooks.h>

#include <atomic>

namespace aten_overlay {

inline std::atomic<bool> switched_on{false};

// A stock torch has no eigh_ex and svd_ex, and so no derivatives or vmap rules
// for them. Their Python forms call eigh and svd instead, after they have set
// this, and read info off the NaNs: see Note [Failures of eigh and svd].
inline thread_local bool next_call_is_ex = false;

void turn(bool on);

// A checkpoint has to be recomputed in the state in which it was made, or its
// eigenvectors would come back with other signs. This is the state in which the
// node was recorded that autograd is now running, or else the present one.
bool was_on_for_current_node();

inline bool is_on() {
  // A recomputation always runs under saved-tensor hooks.
  return next_call_is_ex ||
      (at::SavedTensorDefaultHooks::get_tls_state().stack.empty()
           ? switched_on.load(std::memory_order_relaxed)
           : was_on_for_current_node());
}

} // namespace aten_overlay
