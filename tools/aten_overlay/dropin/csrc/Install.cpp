#include "Install.h"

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

void install(bool solve, bool det, bool slogdet, bool cuda) {
  with_cuda = cuda;
  solve_transposes = solve;
  det_transposes = det;
  slogdet_transposes = slogdet;
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
  for (const auto function : installers()) {
    function();
  }
}

void uninstall() {
  libraries().clear();
}

TORCH_LIBRARY_FRAGMENT(aten_overlay, m) {
  m.def("install", &install);
  m.def("uninstall", &uninstall);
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
