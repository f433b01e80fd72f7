#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <c10/util/accumulate.h>
#include <c10/util/irange.h>

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <optional>

// What a batched hook checks of its tensors before it hands out raw pointers.

namespace at::native::batched {

using Operands = std::initializer_list<std::reference_wrapper<const Tensor>>;

// Kernels never write to an input, so a copy-on-write tensor stays shared.
inline MatrixBatch
input(const TensorBase& tensor, int rank, IntArrayRef shape) {
  return {
      const_cast<void*>(tensor.const_data_ptr()),
      tensor.scalar_type(),
      tensor.sizes(),
      tensor.strides(),
      rank,
      shape};
}

inline MatrixBatch
output(const TensorBase& tensor, int rank, IntArrayRef shape) {
  return {
      tensor.mutable_data_ptr(),
      tensor.scalar_type(),
      tensor.sizes(),
      tensor.strides(),
      rank,
      shape};
}

inline IntArrayRef batch_shape(const TensorBase& tensor, int rank = 2) {
  return tensor.sizes().slice(0, tensor.dim() - rank);
}

// Hooks that are not CPU kernels also meet subclasses, functorch's wrappers and
// lazy conjugates. Each of those has a dispatch key that a plain tensor lacks.
inline bool is_plain_cpu(const TensorBase& tensor) {
  constexpr DispatchKeySet kPlain(
      {DispatchKey::CPU,
       DispatchKey::ADInplaceOrView,
       DispatchKey::AutogradCPU,
       DispatchKey::AutocastCPU});
  return kPlain.isSupersetOf(tensor.key_set());
}

// Makes a tensor on A's device. On the CPU this saves a trip through the
// dispatcher.
inline Tensor
empty_beside(const Tensor& A, IntArrayRef sizes, ScalarType dtype) {
  return A.is_cpu() ? Tensor(at::detail::empty_cpu(sizes, dtype))
                    : A.new_empty(sizes, A.options().dtype(dtype));
}

inline Tensor number_for_each_matrix(const Tensor& A, ScalarType dtype) {
  return empty_beside(A, batch_shape(A), dtype);
}

// Whether a contiguous int32 tensor holds anything but zeros. On a GPU this
// waits for the device.
inline bool has_nonzero(const Tensor& info) {
  if (!info.is_cpu()) {
    return info.any().item<bool>();
  }
  const int32_t* const data = info.const_data_ptr<int32_t>();
  // All are zero if the first is, and each equals the next.
  return info.numel() > 0 &&
      (data[0] != 0 || !std::equal(data + 1, data + info.numel(), data));
}

inline DimVector with_sides(IntArrayRef batch, IntArrayRef sides) {
  DimVector sizes(batch);
  sizes.append(sides.begin(), sides.end());
  return sizes;
}

// Whether A X = B, or X A = B, is well formed, batch dimensions aside.
inline bool is_system(const Tensor& A, const Tensor& B, bool left) {
  return A.dim() >= 2 && B.dim() >= 2 && A.dtype() == B.dtype() &&
      A.size(-1) == A.size(-2) && A.size(-1) == B.size(left ? -2 : -1);
}

// The shape that two batches broadcast to, if there is one.
inline std::optional<DimVector> common_batch(IntArrayRef a, IntArrayRef b) {
  if (a.size() < b.size()) {
    std::swap(a, b);
  }
  DimVector shape(a);
  auto* size = shape.end() - b.size();
  for (const int64_t other : b) {
    if (*size != other && *size != 1 && other != 1) {
      return std::nullopt;
    }
    *size = *size == 1 ? other : *size;
    ++size;
  }
  return shape;
}

// Whether a hook can write its result straight to `out`, after shape_output().
// This is for ops that have no meta function to prepare their outputs. For any
// other `out`, the op's own kernel converts, warns or raises.
inline bool can_hold(const Tensor& out, IntArrayRef sizes, ScalarType dtype) {
  return out.scalar_type() == dtype &&
      (out.numel() == 0 || out.sizes() == sizes);
}

// Makes an empty `out` a batch of column-major matrices, as the ops' own
// kernels do.
inline void shape_output(const Tensor& out, IntArrayRef sizes) {
  if (out.numel() == 0) {
    DimVector transposed(sizes);
    std::swap(transposed.end()[-1], transposed.end()[-2]);
    out.resize_(transposed).transpose_(-2, -1);
  }
}

// Copies a result to an `out=` tensor, or empties that tensor if the result is
// undefined. An `out` without memory takes over the result's memory instead,
// and one that has to be resized takes the result's strides.
inline void deliver(const Tensor& out, const Tensor& result) {
  if (!result.defined()) {
    resize_output(out, {0});
    return;
  }
  if (out.storage().nbytes() == 0 && out.numel() == 0 &&
      out.dtype() == result.dtype() && !out.is_conj() && !out.is_neg() &&
      !result.is_conj()) {
    out.set_(result);
    return;
  }
  if (resize_output(out, result.sizes()) &&
      result.is_non_overlapping_and_dense()) {
    out.as_strided_(result.sizes(), result.strides());
  }
  out.copy_(result);
}

// Whether the two address ranges meet.
inline bool may_overlap(const TensorBase& a, const TensorBase& b) {
  const auto begin = [](const TensorBase& t) {
    return reinterpret_cast<uintptr_t>(t.const_data_ptr());
  };
  const auto end = [&](const TensorBase& t) {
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

inline bool coincide(const TensorBase& a, const TensorBase& b) {
  return a.const_data_ptr() == b.const_data_ptr() && a.dtype() == b.dtype() &&
      a.sizes() == b.sizes() && a.strides() == b.strides();
}

// Returns `input`, or a copy of it if writing the outputs could change it
// before it is read. `in_place` names an output that may lie exactly on the
// input.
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
