// Included ahead of every source of the drop-in. The drop-in is compiled for
// one instruction set, so a dispatch stub is just a function pointer. ATen's
// own DispatchStub would not do: its layout depends on how the host was
// configured.
#pragma once

#include <ATen/native/DispatchStub.h>

#include <utility>

namespace aten_overlay {

template <typename Kernel>
struct Stub {
  Kernel kernel = nullptr;

  template <typename... Args>
  auto operator()(c10::DeviceType, Args&&... args) const {
    return kernel(std::forward<Args>(args)...);
  }
};

} // namespace aten_overlay

#undef DECLARE_DISPATCH
#undef DEFINE_DISPATCH
#undef ALSO_REGISTER_AVX512_DISPATCH
#define DECLARE_DISPATCH(fn, name) extern ::aten_overlay::Stub<fn> name;
#define DEFINE_DISPATCH(name) decltype(name) name
#define ALSO_REGISTER_AVX512_DISPATCH(name, fn) \
  static const bool name##_registered = (name.kernel = fn, true);
