#pragma once

#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <c10/util/irange.h>

#include <algorithm>
#include <functional>
#include <initializer_list>

// What a batched hook checks of its tensors before it hands out raw pointers.

namespace at::native::batched {

using Operands = std::initializer_list<std::reference_wrapper<const Tensor>>;

// For hooks that are not CPU kernels, and so meet subclasses, functorch's
// wrappers, lazy conjugates and the like. Each of those has a key beyond these.
inline bool is_plain_cpu(const Tensor& tensor) {
  constexpr DispatchKeySet kPlain(
      {DispatchKey::CPU,
       DispatchKey::ADInplaceOrView,
       DispatchKey::AutogradCPU,
       DispatchKey::AutocastCPU});
  return kPlain.isSupersetOf(tensor.key_set());
}

// Why no batched route can take these tensors, or null.
inline const char* find_obstacle(Operands inputs, Operands outputs) {
  if (std::any_of(inputs.begin(), inputs.end(), [](const Tensor& t) {
        return t.numel() == 0;
      })) {
    return "there is nothing to compute";
  }
  for (const Operands& operands : {inputs, outputs}) {
    for (const Tensor& tensor : operands) {
      if (!tensor.is_cpu()) {
        return "a tensor is not on the CPU";
      }
      if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor()) {
        return "a tensor is lazily conjugated, negated or zero";
      }
    }
  }
  for (const Tensor& tensor : outputs) {
    if (at::has_internal_overlap(tensor) == MemOverlap::Yes) {
      return "an output overlaps itself";
    }
  }
  return nullptr;
}

// Whether the two address ranges meet.
inline bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& t) {
    return reinterpret_cast<uintptr_t>(t.const_data_ptr());
  };
  const auto end = [&](const Tensor& t) {
    const IntArrayRef sizes = t.sizes(), strides = t.strides();
    int64_t last = 0;
    for (const auto d : c10::irange(sizes.size())) {
      last += (sizes[d] - 1) * strides[d];
    }
    return begin(t) + (last + 1) * t.element_size();
  };
  return a.numel() > 0 && b.numel() > 0 && begin(a) < end(b) &&
      begin(b) < end(a);
}

inline bool coincide(const Tensor& a, const Tensor& b) {
  return a.const_data_ptr() == b.const_data_ptr() && a.dtype() == b.dtype() &&
      a.sizes() == b.sizes() && a.strides() == b.strides();
}

// `input`, or a copy if writing the outputs could change it before it is read.
// The kernel can work in place on `in_place`, if that is exactly the input.
inline Tensor apart_from(
    const Tensor& input,
    Operands outputs,
    const Tensor* in_place = nullptr) {
  const bool safe =
      std::none_of(outputs.begin(), outputs.end(), [&](const Tensor& output) {
        return may_overlap(input, output) &&
            !(&output == in_place && coincide(input, output));
      });
  return safe ? input : input.clone();
}

} // namespace at::native::batched
