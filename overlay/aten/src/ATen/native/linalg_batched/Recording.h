#pragma once

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/grad_mode.h>

// Note [Checkpointing]
// Checkpointing drops the tensors that autograd saves, and gets them back by
// running the same code again. It matches the two runs' tensors by their order.
// The second run may be under another dispatch mode, or have the routes off.
// Checkpointing works through saved-tensor hooks. While there are such hooks,
// no op is therefore rewritten above autograd, and each saves what it does
// without the routes.

namespace at::native::batched {

// Whether an op that is recorded now saves its tensors through hooks.
inline bool saves_through_hooks() {
  return !SavedTensorDefaultHooks::get_tls_state().stack.empty() &&
      GradMode::is_enabled();
}

} // namespace at::native::batched
