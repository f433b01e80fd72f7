#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>

#include <ATen/native/linalg_batched/routing/Routing.h>
#include <c10/util/env.h>
#include <torch/library.h>

#include <atomic>

namespace at::native::batched {
namespace {

std::atomic<bool>& gpu_switch() {
  static std::atomic<bool> on{
      c10::utils::check_env("TORCH_LINALG_UNPROVEN_GPU_ROUTES") == true};
  return on;
}

TORCH_LIBRARY_FRAGMENT(batched_linalg, m) {
  m.def("unproven_gpu_routes() -> bool", [] { return gpu_switch().load(); });
  // Returns the state before.
  m.def("set_unproven_gpu_routes(bool on) -> bool", [](bool on) {
    return gpu_switch().exchange(on);
  });
}

} // namespace

bool unproven_gpu_routes() {
  return gpu_switch().load(std::memory_order_relaxed) &&
      policy() != Policy::Stock;
}

} // namespace at::native::batched
