// Puts the overlay's hooks in front of a stock torch's kernels, and takes them
// away again: torch.ops.aten_overlay.install and uninstall.
#pragma once

#include <torch/library.h>

namespace aten_overlay {

// Which of the host's ops factor the transpose of a contiguous real matrix.
inline bool solve_transposes, det_transposes, slogdet_transposes;

// Whether CUDA tensors are hooked too.
inline bool with_cuda;

// For an installer: the registrations at this key, which uninstall drops.
torch::Library& library_for(c10::DispatchKey key);

// A static Installer has its function called by every install.
struct Installer {
  explicit Installer(void (*function)());
};

} // namespace aten_overlay
