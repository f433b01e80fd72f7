// Runs one of the host's structured kernels with a hook ahead of it, as the
// patches do in a wheel. Checks, shapes and strides thus stay the host's own.
#pragma once

#include "Install.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <torch/library.h>

#include <array>
#include <tuple>

namespace aten_overlay {

using at::IntArrayRef;
using at::Tensor;
using at::TensorOptions;

// Serves a meta function's requests for outputs. Older hosts pass dimension
// names too, which these ops never have.
template <typename Kernel, size_t N, typename... Names>
struct WithOutputs final : Kernel {
  std::array<Tensor, N> outputs;
  std::array<const Tensor*, N> given{};

  const Tensor& maybe_get_output(int64_t i) override {
    return given[i] && !outputs[i].defined() ? *given[i] : outputs[i];
  }
  void set_output_strided(
      int64_t i,
      IntArrayRef sizes,
      IntArrayRef strides,
      TensorOptions options,
      Names... names) override {
    set(i, sizes, strides, options, /*exact_strides=*/true);
    tell_iterator(i, sizes, strides, options, names...);
  }
  void set_output_raw_strided(
      int64_t i,
      IntArrayRef sizes,
      IntArrayRef strides,
      TensorOptions options,
      Names... names) override {
    set(i, sizes, strides, options, /*exact_strides=*/false);
    tell_iterator(i, sizes, strides, options, names...);
  }

  // Fills each `out=` tensor for which a stand-in took the result.
  void copy_back() const {
    for (size_t i = 0; i < N; ++i) {
      if (!outputs[i].is_same(*given[i])) {
        given[i]->copy_(outputs[i]);
      }
    }
  }

 private:
  // An elementwise op is a TensorIterator, which keeps its own note of outputs.
  template <typename... Args>
  void tell_iterator([[maybe_unused]] const Args&... args) {
    if constexpr (std::is_base_of_v<at::TensorIteratorBase, Kernel>) {
      Kernel::set_output_raw_strided(args...);
    }
  }

  void set(
      int64_t i,
      IntArrayRef sizes,
      IntArrayRef strides,
      const TensorOptions& options,
      bool exact_strides) {
    if (const Tensor* out = given[i]) {
      TORCH_CHECK(
          out->dtype() == options.dtype(),
          "Expected out tensor to have dtype ",
          options.dtype(),
          ", but got ",
          out->dtype(),
          " instead");
      TORCH_CHECK(
          out->device() == options.device(),
          "Expected out tensor to have device ",
          options.device(),
          ", but got ",
          out->device(),
          " instead");
      if (at::native::resize_output(*out, sizes) && !strides.empty()) {
        out->as_strided_(sizes, strides);
      }
      if (!exact_strides || out->strides() == strides) {
        outputs[i] = *out;
        return;
      }
    }
    if (!options.device().is_cpu()) {
      outputs[i] = strides.empty() ? at::empty(sizes, options)
                                   : at::empty_strided(sizes, strides, options);
      return;
    }
    outputs[i] = strides.empty()
        ? at::detail::empty_cpu(sizes, options)
        : at::detail::empty_strided_cpu(sizes, strides, options);
  }
};

template <typename Kernel, size_t N, typename... Names>
WithOutputs<Kernel, N, Names...> with_outputs(
    void (at::impl::MetaBase::*)(
        int64_t,
        IntArrayRef,
        IntArrayRef,
        TensorOptions,
        Names...));

// One call of a structured kernel that has N outputs.
template <typename Kernel, size_t N>
using StructuredCall =
    decltype(with_outputs<Kernel, N>(&at::impl::MetaBase::set_output_strided));

template <typename T, size_t>
using Repeat = T;

template <typename Kernel, auto Hook, typename Outputs, typename... Args>
struct Hooked;

// For an op that every program calls. The host's own wrapper takes each call
// that fails a quick test, and so all those with names or unusual outputs.
template <typename Kernel, auto Hook, auto Test, typename... Args>
struct RarelyHooked {
  using Op = Hooked<Kernel, Hook, std::index_sequence<0>, Args...>;

  template <Tensor (*Host)(Args...)>
  static Tensor functional(Args... args) {
    return is_on() && Test(args...) ? Op::functional(args...) : Host(args...);
  }

  template <Tensor& (*Host)(Args..., Tensor&)>
  static Tensor& out(Args... args, Tensor& out) {
    return is_on() && Test(args...) && at::native::batched::is_plain_cpu(out)
        ? Op::out(args..., out)
        : Host(args..., out);
  }
};

template <typename Kernel, auto Hook, size_t... I, typename... Args>
struct Hooked<Kernel, Hook, std::index_sequence<I...>, Args...> {
  static constexpr size_t N = sizeof...(I);
  using Call = StructuredCall<Kernel, N>;
  template <typename T>
  using Result = std::conditional_t<N == 1, T, std::tuple<Repeat<T, I>...>>;

  static Result<Tensor> functional(Args... args) {
    Call call;
    run(call, args...);
    return {std::move(call.outputs[I])...};
  }

  static Result<Tensor&> out(Args... args, Repeat<Tensor&, I>... outs) {
    Call call;
    call.given = {&outs...};
    run(call, args...);
    call.copy_back();
    return {outs...};
  }

  static void run(Call& call, Args... args) {
    call.meta(args...);
    if (!is_on() || !Hook(args..., call.outputs[I]...)) {
      call.impl(args..., call.outputs[I]...);
    }
  }
};

// Registers an op's functional and out= forms. The meta function gives their
// arguments.
template <
    typename Kernel,
    auto Hook,
    size_t N,
    typename Library,
    typename Meta,
    typename... Args>
void hook(
    Library& library,
    const char* name,
    const char* out_name,
    void (Meta::*)(Args...)) {
  using Op = Hooked<Kernel, Hook, std::make_index_sequence<N>, Args...>;
  library.impl(name, TORCH_FN(Op::functional));
  library.impl(out_name, TORCH_FN(Op::out));
}

} // namespace aten_overlay

#define HOOK(library, op, out_overload, outputs, function)                   \
  aten_overlay::hook<at::native::structured_##op##_out, &function, outputs>( \
      library, #op, #op "." out_overload, &at::meta::structured_##op::meta)
