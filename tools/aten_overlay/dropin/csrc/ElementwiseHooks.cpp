// The hooks of copy_, arithmetic, comparisons, where, and functions such as
// log.
#include "Structured.h"

#include <ATen/native/linalg_batched/elementwise/Elementwise.h>
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/add_native.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/div_native.h>
#include <ATen/ops/eq_cpu_dispatch.h>
#include <ATen/ops/eq_native.h>
#include <ATen/ops/exp_cpu_dispatch.h>
#include <ATen/ops/exp_native.h>
#include <ATen/ops/ge_cpu_dispatch.h>
#include <ATen/ops/ge_native.h>
#include <ATen/ops/gt_cpu_dispatch.h>
#include <ATen/ops/gt_native.h>
#include <ATen/ops/le_cpu_dispatch.h>
#include <ATen/ops/le_native.h>
#include <ATen/ops/log_cpu_dispatch.h>
#include <ATen/ops/log_native.h>
#include <ATen/ops/lt_cpu_dispatch.h>
#include <ATen/ops/lt_native.h>
#include <ATen/ops/masked_fill_native.h>
#include <ATen/ops/mul_cpu_dispatch.h>
#include <ATen/ops/mul_native.h>
#include <ATen/ops/ne_cpu_dispatch.h>
#include <ATen/ops/ne_native.h>
#include <ATen/ops/sqrt_cpu_dispatch.h>
#include <ATen/ops/sqrt_native.h>
#include <ATen/ops/sub_cpu_dispatch.h>
#include <ATen/ops/sub_native.h>
#include <ATen/ops/where_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;
using batched::Elementwise;

template <typename... Rest>
bool may_be_tiled(const Tensor& a, const Tensor& b, Rest...) {
  return batched::may_be_tiled(a, b);
}

template <Elementwise Op>
bool try_binary(const Tensor& a, const Tensor& b, const Tensor& result) {
  return batched::try_binary(Op, a, b, result);
}

bool try_sub(
    const Tensor& a,
    const Tensor& b,
    const at::Scalar& alpha,
    const Tensor& result) {
  return batched::try_add(a, b, -alpha, result);
}

// `Rest` is the arguments after the two operands.
template <typename Kernel, auto Hook, typename... Rest>
struct Binary : RarelyHooked<
                    Kernel,
                    Hook,
                    &may_be_tiled<Rest...>,
                    const Tensor&,
                    const Tensor&,
                    Rest...> {
  // An iterator refuses to resize an output that is also its input, and so
  // makes the checks of an in-place op.
  template <Tensor& (*Host)(Tensor&, const Tensor&, Rest...)>
  static Tensor& in_place(Tensor& a, const Tensor& b, Rest... rest) {
    return is_on() && batched::may_be_tiled(a, b) &&
            (a.is_floating_point() || a.is_complex())
        ? Binary::Op::out(a, b, rest..., a)
        : Host(a, b, rest...);
  }
};

Tensor& copy(Tensor& target, const Tensor& source, bool non_blocking) {
  return is_on() && batched::try_copy(target, source)
      ? target
      : at::native::copy_(target, source, non_blocking);
}

// The tensor that an elementwise op makes for its result. This also checks that
// the inputs broadcast.
template <typename... Inputs>
Tensor elementwise_result(at::ScalarType dtype, const Inputs&... inputs) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false)
      .declare_static_dtype_and_device(dtype, at::kCPU)
      .add_owned_output(Tensor());
  (config.add_const_input(inputs), ...);
  return config.build().output();
}

// The meta function of mul or div would make a complex copy of a real operand.
// A dense operand has that copy's strides, so the result's are the same.
template <Elementwise Op, Tensor (*Otherwise)(const Tensor&, const Tensor&)>
Tensor scale(const Tensor& a, const Tensor& b) {
  const bool swaps = Op == Elementwise::Mul && b.is_complex();
  const Tensor &complex = swaps ? b : a, &real = swaps ? a : b;
  if (!is_on() || !batched::may_scale(complex, real) ||
      !real.is_non_overlapping_and_dense()) {
    return Otherwise(a, b);
  }
  Tensor result = elementwise_result(complex.scalar_type(), a, b);
  if (batched::try_binary(Op, a, b, result)) {
    return result;
  }
  result.reset();
  return Op == Elementwise::Mul ? at::cpu::mul(a, b) : at::cpu::div(a, b);
}

Tensor
select_where(const Tensor& condition, const Tensor& yes, const Tensor& no) {
  if (is_on() && batched::may_select(condition, yes, no)) {
    Tensor result = elementwise_result(yes.scalar_type(), condition, yes, no);
    if (batched::try_where(condition, yes, no, result)) {
      return result;
    }
  }
  return at::native::where(condition, yes, no);
}

Tensor& fill_masked(Tensor& self, const Tensor& mask, const at::Scalar& value) {
  return is_on() && batched::try_masked_fill(self, mask, value)
      ? self
      : at::native::masked_fill__cpu(self, mask, value);
}

template <typename Kernel, Elementwise Op, typename Other>
struct Comparison {
  static bool test(const Tensor& a, const Other& b) {
    return batched::may_compare(a, b);
  }
  static bool hook(const Tensor& a, const Other& b, const Tensor& result) {
    return batched::try_binary(Op, a, b, result);
  }
  using Type = RarelyHooked<Kernel, &hook, &test, const Tensor&, const Other&>;
};

template <Tensor& (*InPlace)(Tensor&)>
bool try_function(const Tensor& self, Tensor result) {
  if (!batched::try_gather(self, result)) {
    return false;
  }
  InPlace(result);
  return true;
}

#define HOOK_IN_PLACE_AND_OUT(op, Op)                           \
  cpu.impl(#op ".out", TORCH_FN(Op::out<&at::cpu::op##_outf>)); \
  cpu.impl(#op "_.Tensor", TORCH_FN(Op::in_place<&at::cpu::op##_>));

#define HOOK_SUM(op, kernel, hook)                                   \
  {                                                                  \
    using Op = Binary<kernel, &hook, const at::Scalar&>;             \
    cpu.impl(#op ".Tensor", TORCH_FN(Op::functional<&at::cpu::op>)); \
    HOOK_IN_PLACE_AND_OUT(op, Op)                                    \
  }

#define HOOK_PRODUCT(op, kind)                                                \
  {                                                                           \
    using Op = Binary<structured_##op##_out, &try_binary<Elementwise::kind>>; \
    constexpr auto kFunctional =                                              \
        &scale<Elementwise::kind, &Op::functional<&at::cpu::op>>;             \
    cpu.impl(#op ".Tensor", TORCH_FN(kFunctional));                           \
    HOOK_IN_PLACE_AND_OUT(op, Op)                                             \
  }

#define HOOK_COMPARISON_WITH(op, kind, Other)                         \
  {                                                                   \
    using Op = Comparison<                                            \
        structured_##op##_##Other##_out,                              \
        Elementwise::kind,                                            \
        at::Other>::Type;                                             \
    cpu.impl(#op "." #Other, TORCH_FN(Op::functional<&at::cpu::op>)); \
  }

#define HOOK_COMPARISON(op, kind)        \
  HOOK_COMPARISON_WITH(op, kind, Tensor) \
  HOOK_COMPARISON_WITH(op, kind, Scalar)

#define HOOK_FUNCTION(op)                                  \
  {                                                        \
    using Op = RarelyHooked<                               \
        structured_##op##_out,                             \
        &try_function<&at::cpu::op##_>,                    \
        &batched::may_gather,                              \
        const Tensor&>;                                    \
    cpu.impl(#op, TORCH_FN(Op::functional<&at::cpu::op>)); \
  }

const Installer elementwise_installer([] {
  using namespace at::native;
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  cpu.impl("copy_", TORCH_FN(aten_overlay::copy));
  cpu.impl("where.self", TORCH_FN(select_where));
  cpu.impl("masked_fill_.Scalar", TORCH_FN(fill_masked));
  HOOK_SUM(add, structured_ufunc_add_CPU, batched::try_add)
  HOOK_SUM(sub, structured_sub_out, try_sub)
  HOOK_PRODUCT(mul, Mul)
  HOOK_PRODUCT(div, Div)
  HOOK_COMPARISON(eq, Equal)
  HOOK_COMPARISON(ne, NotEqual)
  HOOK_COMPARISON(lt, Less)
  HOOK_COMPARISON(le, LessOrEqual)
  HOOK_COMPARISON(gt, Greater)
  HOOK_COMPARISON(ge, GreaterOrEqual)
  HOOK_FUNCTION(exp)
  HOOK_FUNCTION(log)
  HOOK_FUNCTION(sqrt)
});

} // namespace
} // namespace aten_overlay
