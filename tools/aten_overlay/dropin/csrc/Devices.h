// Registers a kernel that serves the CPU and CUDA alike.
#pragma once

#include "Install.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/op_registration/adaption.h>
#include <c10/core/DeviceGuard.h>

namespace aten_overlay {

inline void note_device(
    std::optional<c10::Device>& device,
    const at::Tensor& t) {
  c10::impl::check_and_update_common_device(
      device, t, "torch.linalg", "tensor");
}

template <typename Other>
void note_device(std::optional<c10::Device>&, const Other&) {}

// Does what torch's generated wrappers do ahead of a CUDA kernel.
template <auto Kernel, typename Result, typename... Args>
Result on_its_device(Args... args) {
  std::optional<c10::Device> device;
  (note_device(device, args), ...);
  const c10::OptionalDeviceGuard guard(device);
  return Kernel(args...);
}

// Stands in for the torch::Library of each device that is being installed.
struct Devices {
  template <typename Result, typename... Args, Result (*Kernel)(Args...)>
  void impl(
      const char* name,
      c10::CompileTimeFunctionPointer<Result(Args...), Kernel> kernel) const {
    library_for(c10::DispatchKey::CPU).impl(name, kernel);
    if (with_cuda) {
      constexpr auto* guarded = &on_its_device<Kernel, Result, Args...>;
      library_for(c10::DispatchKey::CUDA).impl(name, TORCH_FN(guarded));
    }
  }
};

} // namespace aten_overlay
