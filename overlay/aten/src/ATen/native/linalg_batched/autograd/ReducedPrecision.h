#pragma once

#include <ATen/native/linalg_batched/Operands.h>
#include <torch/library.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Operators.h>
#else
#include <ATen/ops/linalg_lstsq_ops.h>
#include <ATen/ops/linalg_matrix_rank_ops.h>
#include <ATen/ops/linalg_pinv_ops.h>
#endif

#include <string>
#include <tuple>

// Note [Reduced precision]
// LAPACK has no float16 or bfloat16. On the CPU such a call is widened to
// float32, takes any of that dtype's routes, and has its results rounded once.
// Complex results stay complex64.
//
// The casts are made above autograd, so that a derivative too is computed in
// float32, from factors that were never rounded. A second kernel, at
// BackendSelect, takes the calls that skip autograd: those in inference mode.
// Meta tensors are treated as the CPU's.
//
// The input has been rounded to 16 bits, so an op that decides a rank takes its
// default tolerance from that dtype, and not from float32.

namespace at::native::batched {

// Autograd has one kernel for all backends, which a kernel at AutogradCPU
// hides. These keys still reach it, without boxing.
inline DispatchKeySet to_common_autograd(DispatchKeySet keys) {
  return (keys & c10::after_autograd_keyset) |
      DispatchKeySet(DispatchKey::AutogradOther);
}

template <typename Op>
std::string full_name_of() {
  const std::string overload = Op::overload_name;
  return Op::name + (overload.empty() ? "" : "." + overload);
}

inline bool is_reduced(const Tensor& tensor) {
  return tensor.dtype() == kHalf || tensor.dtype() == kBFloat16;
}

// Whether the device and the switch allow a call on this tensor to be widened.
bool may_widen(const Tensor& first);

// Each of these replaces a tolerance that the caller has left out by the
// default for the dtype of A, which is not widened.
void default_tolerance(
    const Tensor& A,
    const std::optional<double>& atol,
    std::optional<double>& rtol);
void default_tolerance(
    const Tensor& A,
    const std::optional<Tensor>& atol,
    std::optional<Tensor>& rtol);

// lstsq's derivatives decide the rank again, by float32's tolerance. This
// returns its solution X with derivatives that belong to the rank it found.
Tensor with_derivatives_at_rank(
    const Tensor& A,
    const Tensor& B,
    const Tensor& X,
    const Tensor& rank);

// Registers the casts of all ops, at the key of the library. They are made only
// while is_on() holds.
void register_reduced_precision(
    torch::Library& library,
    DispatchKey key,
    bool (*is_on)() = nullptr);

// If the op takes reduced precision for some arguments, `Only` says for which
// it does not. It is given all but the first.
template <
    typename Op,
    auto Only = nullptr,
    typename Signature = typename Op::schema>
class InFloat;

template <typename Op, auto Only, typename Result, typename... Args>
class InFloat<Op, Only, Result(const Tensor&, Args...)> {
 public:
  // A call that mixes dtypes is left to the op, which raises.
  static bool applies(const Tensor& first, Args... args) {
    const bool can = C10_UNLIKELY(is_reduced(first)) && may_widen(first) &&
        (agrees<Args>(first, args) && ...);
    if constexpr (std::is_null_pointer_v<decltype(Only)>) {
      return can;
    } else {
      return can && Only(args...);
    }
  }

  static C10_NOINLINE Result call(const Tensor& first, Args... args) {
    std::tuple<Tensor, decltype(widen<Args>(args))...> wide{
        first.to(kFloat), widen<Args>(args)...};
    if constexpr (kIsLstsq) {
      default_tolerance(first, std::nullopt, std::get<2>(wide));
    } else if constexpr (kHasTolerances) {
      default_tolerance(first, std::get<1>(wide), std::get<2>(wide));
    }
    if constexpr ((kIsOutput<Args> || ...)) {
      std::apply(&Op::call, wide);
      std::apply(
          [&](const Tensor&, const auto&... value) {
            (fill<Args>(args, value), ...);
          },
          wide);
      return std::apply(
          [](auto&... out) -> Result { return {out...}; },
          std::tuple_cat(if_output<Args>(args)...));
    } else {
      Result results = std::apply(&Op::call, wide);
      if constexpr (kIsLstsq) {
        Tensor& X = std::get<0>(results);
        X = with_derivatives_at_rank(
            std::get<0>(wide), std::get<1>(wide), X, std::get<2>(results));
      }
      return narrow(results, first.scalar_type());
    }
  }

  static void register_at(torch::Library& library, DispatchKey key) {
    library.impl(
        full_name_of<Op>().c_str(),
        key == DispatchKey::BackendSelect ? &above_backend : &above_autograd);
  }

 private:
  template <typename... Ops>
  static constexpr bool kIsAnyOf = (std::is_same_v<Op, Ops> || ...);
  static constexpr bool kIsLstsq =
      kIsAnyOf<_ops::linalg_lstsq, _ops::linalg_lstsq_out>;
  static constexpr bool kHasTolerances = kIsAnyOf<
      _ops::linalg_matrix_rank_atol_rtol_float,
      _ops::linalg_matrix_rank_atol_rtol_float_out,
      _ops::linalg_matrix_rank_atol_rtol_tensor,
      _ops::linalg_matrix_rank_atol_rtol_tensor_out,
      _ops::linalg_pinv_atol_rtol_float,
      _ops::linalg_pinv_atol_rtol_float_out,
      _ops::linalg_pinv_atol_rtol_tensor,
      _ops::linalg_pinv_atol_rtol_tensor_out>;

  template <typename Arg>
  static constexpr bool kIsInput = std::is_same_v<Arg, const Tensor&>;
  template <typename Arg>
  static constexpr bool kIsOutput = std::is_same_v<Arg, Tensor&>;

  static Result
  above_autograd(DispatchKeySet keys, const Tensor& first, Args... args) {
    return applies(first, args...)
        ? call(first, args...)
        : Op::redispatch(to_common_autograd(keys), first, args...);
  }

  static Result
  above_backend(DispatchKeySet keys, const Tensor& first, Args... args) {
    constexpr DispatchKeySet kBelow(
        DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);
    return applies(first, args...)
        ? call(first, args...)
        : Op::redispatch(keys & kBelow, first, args...);
  }

  template <typename Arg>
  static bool agrees(
      [[maybe_unused]] const Tensor& first,
      [[maybe_unused]] Arg arg) {
    if constexpr (kIsInput<Arg>) {
      return arg.dtype() == first.dtype() ||
          isIntegralType(arg.scalar_type(), /*includeBool=*/false);
    } else {
      return true;
    }
  }

  template <typename Arg>
  static std::decay_t<Arg> widen(Arg arg) {
    if constexpr (kIsInput<Arg>) {
      return is_reduced(arg) ? arg.to(kFloat) : arg;
    } else if constexpr (kIsOutput<Arg>) {
      return is_reduced(arg) ? arg.new_empty({0}, kFloat) : arg;
    } else {
      return arg;
    }
  }

  template <typename Arg>
  static void fill(
      [[maybe_unused]] Arg arg,
      [[maybe_unused]] const std::decay_t<Arg>& wide) {
    if constexpr (kIsOutput<Arg>) {
      if (is_reduced(arg)) {
        deliver(arg, wide);
      }
    }
  }

  template <typename Arg>
  static auto if_output([[maybe_unused]] Arg arg) {
    if constexpr (kIsOutput<Arg>) {
      return std::tie(arg);
    } else {
      return std::tuple();
    }
  }

  static Tensor narrow(const Tensor& result, ScalarType dtype) {
    return result.dtype() == kFloat ? result.to(dtype) : result;
  }

  template <typename... Results>
  static Result narrow(
      const std::tuple<Results...>& results,
      ScalarType dtype) {
    return std::apply(
        [&](const auto&... result) { return Result(narrow(result, dtype)...); },
        results);
  }
};

} // namespace at::native::batched
