// Included ahead of every source of the drop-in. The drop-in is compiled for
// one instruction set, so a dispatch stub is a function pointer for each
// device. ATen's own DispatchStub would not do: its layout depends on how the
// host was configured.
#pragma once

#include <ATen/native/DispatchStub.h>

#include <utility>

namespace aten_overlay {

template <typename Kernel>
struct C10_EXPORT Stub {
  Kernel cpu = nullptr, cuda = nullptr;

  template <typename... Args>
  auto operator()(c10::DeviceType device, Args&&... args) const {
    return (device == c10::kCPU ? cpu : cuda)(std::forward<Args>(args)...);
  }
};

} // namespace aten_overlay

#undef DECLARE_DISPATCH
#undef DEFINE_DISPATCH
#undef ALSO_REGISTER_AVX512_DISPATCH
#undef REGISTER_CUDA_DISPATCH
#define DECLARE_DISPATCH(fn, name) \
  extern C10_EXPORT ::aten_overlay::Stub<fn> name;
#define DEFINE_DISPATCH(name) decltype(name) name
#define ALSO_REGISTER_AVX512_DISPATCH(name, fn) \
  static const bool name##_registered = (name.cpu = fn, true);
#define REGISTER_CUDA_DISPATCH(name, fn) \
  static const bool name##_registered = (name.cuda = fn, true);
