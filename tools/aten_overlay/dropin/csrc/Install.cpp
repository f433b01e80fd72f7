#include "Install.h"

#include <ATen/native/linalg_batched/autograd/ReducedPrecision.h>

#include <map>
#include <vector>

namespace aten_overlay {
namespace {

// Replacing a kernel is the point here, so the dispatcher's warning is dropped.
struct IgnoreWarnings : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

// Left alive at exit, when the dispatcher may be gone.
std::map<c10::DispatchKey, torch::Library>& libraries() {
  static auto* const by_key = new std::map<c10::DispatchKey, torch::Library>;
  return *by_key;
}

std::vector<void (*)()>& installers() {
  static std::vector<void (*)()> functions;
  return functions;
}

// Registers the hooks, unless they are there. It does not turn them on.
void prepare(bool solve, bool det, bool slogdet, bool cuda) {
  if (!libraries().empty()) {
    return;
  }
  with_cuda = cuda;
  solve_transposes = solve;
  det_transposes = det;
  slogdet_transposes = slogdet;
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
  // These come first, since some hooks replace them and make the casts too.
  for (const auto key :
       {c10::DispatchKey::AutogradCPU,
        c10::DispatchKey::AutogradMeta,
        c10::DispatchKey::BackendSelect}) {
    at::native::batched::register_reduced_precision(
        library_for(key), key, &is_on);
  }
  for (const auto function : installers()) {
    function();
  }
}

void install(bool solve, bool det, bool slogdet, bool cuda) {
  prepare(solve, det, slogdet, cuda);
  switched_on.set(true);
}

TORCH_LIBRARY_FRAGMENT(aten_overlay, m) {
  m.def("prepare", &prepare);
  m.def("install", &install);
  m.def("uninstall", [] { switched_on.set(false); });
  m.def("set_next_call_is_ex", [](bool value) { next_call_is_ex = value; });
}

} // namespace

torch::Library& library_for(c10::DispatchKey key) {
  return libraries()
      .try_emplace(key, torch::Library::IMPL, "aten", key, __FILE__, __LINE__)
      .first->second;
}

Installer::Installer(void (*function)()) {
  installers().push_back(function);
}

} // namespace aten_overlay
