#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/TensorWrapper.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/aminmax.h>
#endif

#include <complex>
#include <utility>
#include <vector>

// What a derivative formula can learn about a tensor that torch.func may have
// wrapped, once for each transform.

namespace at::native::transformed {

// The tensor inside the outermost wrapper, or null if there is no wrapper.
inline const Tensor* inside(const Tensor& tensor) {
  if (const auto* wrapper = at::functorch::maybeGetTensorWrapper(tensor)) {
    return &wrapper->value();
  }
  const auto* batched = at::functorch::maybeGetBatchedImpl(tensor);
  return batched ? &batched->value() : nullptr;
}

template <typename Predicate>
bool at_any_level(const Tensor& tensor, Predicate holds) {
  for (const Tensor* level = &tensor; level; level = inside(*level)) {
    if (holds(*level)) {
      return true;
    }
  }
  return false;
}

// Whether ops are being put into a graph, or run on fake tensors.
inline bool is_tracing() {
  using c10::impl::TorchDispatchModeKey, c10::impl::TorchDispatchModeTLS;
  return TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FAKE) ||
      TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::PROXY) ||
      TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FUNCTIONAL) ||
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::PreDispatch);
}

// Whether the values of `tensor` can be read to choose a formula. A dispatch
// mode that only watches has no say, since a checkpoint may be made without it
// and recomputed with it.
inline bool is_readable(const Tensor& tensor) {
  return !is_tracing() && !at_any_level(tensor, [](const Tensor& level) {
    constexpr c10::DispatchKeySet kOpaque(
        {c10::DispatchKey::Python,
         c10::DispatchKey::Functionalize,
         c10::DispatchKey::Batched});
    return level.is_meta() || level.key_set().has_any(kOpaque);
  });
}

inline bool is_vmapped(const Tensor& tensor) {
  return at_any_level(tensor, [](const Tensor& level) {
    return at::functorch::isBatchedTensor(level);
  });
}

// Whether what is computed from `tensor` may be differentiated, in either mode.
inline bool is_tracked(const Tensor& tensor) {
  return at_any_level(tensor, [](const Tensor& level) {
    const auto* wrapper = at::functorch::maybeGetTensorWrapper(level);
    // A transform that has returned, as vjp has before its backward pass,
    // tracks nothing.
    if (wrapper && !wrapper->is_alive()) {
      return false;
    }
    // Functionalization hides the transforms around it.
    return (level.requires_grad() && c10::GradMode::is_enabled()) ||
        level._fw_grad(/*level=*/0).defined() ||
        (level.key_set().has(c10::DispatchKey::Functionalize) &&
         c10::impl::tls_is_dispatch_key_included(
             c10::DispatchKey::FuncTorchDynamicLayerFrontMode));
  });
}

// While this lives, ops run as if no transform were active.
struct Untransformed {
  c10::impl::ExcludeDispatchKeyGuard guard{c10::DispatchKeySet(
      {c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
       c10::DispatchKey::FuncTorchDynamicLayerBackMode})};
};

// The least and the greatest size of an entry, over a whole vmapped batch. Both
// are NaN if an entry is.
inline std::pair<double, double> range_of_sizes(const Tensor& tensor) {
  const Untransformed untransformed;
  const Tensor* plain = &tensor;
  while (const Tensor* next = inside(*plain)) {
    plain = next;
  }
  if (plain->numel() == 1) {
    const double size = std::abs(plain->item().toComplexDouble());
    return {size, size};
  }
  if (plain->numel() == 0) {
    return {1, 1};
  }
  const auto [least, greatest] = at::aminmax(plain->detach().abs());
  return {least.item<double>(), greatest.item<double>()};
}

// A constant without wrappers, whose leading dimensions are those of the vmaps
// at `levels`.
inline Tensor unwrap(const Tensor& tensor, std::vector<int64_t>& levels) {
  const Tensor* next = inside(tensor);
  if (!next) {
    levels.clear();
    return tensor.detach();
  }
  Tensor plain = unwrap(*next, levels);
  if (const auto* batched = at::functorch::maybeGetBatchedImpl(tensor)) {
    const auto place = static_cast<int64_t>(levels.size());
    plain = plain.movedim(place + batched->bdim(), place);
    levels.push_back(batched->level());
  }
  return plain;
}

// Calls `function` with plain tensors whose first dimension is the whole batch,
// that of each vmap included. It can thus treat a few items apart, which vmap
// forbids. Its results are constants, and get the batch of the arguments back.
//
// `numbers` has one entry for each item. All arguments must be readable, and be
// mapped by the same vmaps.
template <typename Function, typename... Tensors>
std::vector<Tensor> on_whole_batch(
    Function function,
    const Tensor& numbers,
    const Tensors&... others) {
  const Untransformed untransformed;
  std::vector<int64_t> levels;
  const Tensor first = unwrap(numbers, levels);
  const auto flat = [&](const Tensor& tensor) {
    return unwrap(tensor, levels).unsqueeze(0).flatten(0, first.dim());
  };
  std::vector<Tensor> results = function(first.flatten(), flat(others)...);
  for (Tensor& result : results) {
    result = first.dim() ? result.unflatten(0, first.sizes()) : result[0];
    for (const int64_t level : levels) {
      result = at::functorch::makeBatched(result, 0, level);
    }
  }
  return results;
}

} // namespace at::native::transformed
