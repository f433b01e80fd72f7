// Puts the overlay's hooks in front of a stock torch's kernels. The dispatcher
// must not change while other threads are inside it, so the hooks are
// registered once, and each asks is_on() before it does anything but call the
// host's kernel.
#pragma once

#include <ATen/native/linalg_batched/Recording.h>
#include <torch/library.h>

namespace aten_overlay {

// Which of the host's ops factor the transpose of a contiguous real matrix.
inline bool solve_transposes, det_transposes, slogdet_transposes;

// Whether CUDA tensors are hooked too.
inline bool with_cuda;

inline at::native::batched::Switch<bool> switched_on{false};

// A stock torch has no eigh_ex and svd_ex, and so no derivatives or vmap rules
// for them. Their Python forms call eigh and svd instead, after they have set
// this, and read info off the NaNs: see Note [Failures of eigh and svd].
inline thread_local bool next_call_is_ex = false;

inline bool is_on() {
  return switched_on.get() || next_call_is_ex;
}

// For an installer: the registrations at this key.
torch::Library& library_for(c10::DispatchKey key);

// A static Installer has its function called to register its hooks.
struct Installer {
  explicit Installer(void (*function)());
};

} // namespace aten_overlay
