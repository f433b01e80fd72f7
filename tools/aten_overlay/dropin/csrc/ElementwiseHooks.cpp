// The hooks of copy_, arithmetic, comparisons and sum.
#include "Structured.h"

#include <ATen/native/linalg_batched/elementwise/Elementwise.h>
#include <ATen/native/linalg_batched/elementwise/Sum.h>
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/add_native.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/div_native.h>
#include <ATen/ops/eq_cpu_dispatch.h>
#include <ATen/ops/eq_native.h>
#include <ATen/ops/ge_cpu_dispatch.h>
#include <ATen/ops/ge_native.h>
#include <ATen/ops/gt_cpu_dispatch.h>
#include <ATen/ops/gt_native.h>
#include <ATen/ops/le_cpu_dispatch.h>
#include <ATen/ops/le_native.h>
#include <ATen/ops/lt_cpu_dispatch.h>
#include <ATen/ops/lt_native.h>
#include <ATen/ops/mul_cpu_dispatch.h>
#include <ATen/ops/mul_native.h>
#include <ATen/ops/ne_cpu_dispatch.h>
#include <ATen/ops/ne_native.h>
#include <ATen/ops/sub_cpu_dispatch.h>
#include <ATen/ops/sub_native.h>
#include <ATen/ops/sum_cpu_dispatch.h>
#include <ATen/ops/sum_native.h>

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
            at::isFloatingType(a.scalar_type())
        ? Binary::Op::out(a, b, rest..., a)
        : Host(a, b, rest...);
  }
};

Tensor& copy(Tensor& target, const Tensor& source, bool non_blocking) {
  return is_on() && batched::try_copy(target, source)
      ? target
      : at::native::copy_(target, source, non_blocking);
}

using Dims = at::OptionalIntArrayRef;
using Dtype = std::optional<at::ScalarType>;

bool may_sum(const Tensor& self, Dims dims, bool, Dtype dtype) {
  return (!dtype || dtype == self.scalar_type()) &&
      batched::may_sum_in_tiles(self, dims);
}

bool try_sum(const Tensor& self, Dims dims, bool, Dtype, const Tensor& result) {
  return batched::try_sum(self, dims, result);
}

using Sum = RarelyHooked<
    at::native::structured_sum_out,
    &try_sum,
    &may_sum,
    const Tensor&,
    Dims,
    bool,
    Dtype>;

// Without a dtype, the op takes that of `out`.
Tensor&
sum_out(const Tensor& self, Dims dims, bool keep, Dtype dtype, Tensor& out) {
  return out.dtype() == self.dtype()
      ? Sum::out<&at::cpu::sum_outf>(self, dims, keep, dtype, out)
      : at::cpu::sum_outf(self, dims, keep, dtype, out);
}

#define HOOK_ARITHMETIC(op, ...)                                       \
  {                                                                    \
    using Op = Binary<__VA_ARGS__>;                                    \
    cpu.impl(#op ".Tensor", TORCH_FN(Op::functional<&at::cpu::op>));   \
    cpu.impl(#op ".out", TORCH_FN(Op::out<&at::cpu::op##_outf>));      \
    cpu.impl(#op "_.Tensor", TORCH_FN(Op::in_place<&at::cpu::op##_>)); \
  }

#define HOOK_COMPARISON(op, kind)                                    \
  {                                                                  \
    using Op = Binary<                                               \
        at::native::structured_##op##_Tensor_out,                    \
        &try_binary<Elementwise::kind>>;                             \
    cpu.impl(#op ".Tensor", TORCH_FN(Op::functional<&at::cpu::op>)); \
  }

const Installer elementwise_installer([] {
  using namespace at::native;
  using Alpha = const at::Scalar&;
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  cpu.impl("copy_", TORCH_FN(aten_overlay::copy));
  cpu.impl("sum.dim_IntList", TORCH_FN(Sum::functional<&at::cpu::sum>));
  cpu.impl("sum.IntList_out", TORCH_FN(aten_overlay::sum_out));
  HOOK_ARITHMETIC(add, structured_ufunc_add_CPU, &batched::try_add, Alpha)
  HOOK_ARITHMETIC(sub, structured_sub_out, &try_sub, Alpha)
  HOOK_ARITHMETIC(mul, structured_mul_out, &try_binary<Elementwise::Mul>)
  HOOK_ARITHMETIC(div, structured_div_out, &try_binary<Elementwise::Div>)
  HOOK_COMPARISON(eq, Equal)
  HOOK_COMPARISON(ne, NotEqual)
  HOOK_COMPARISON(lt, Less)
  HOOK_COMPARISON(le, LessOrEqual)
  HOOK_COMPARISON(gt, Greater)
  HOOK_COMPARISON(ge, GreaterOrEqual)
});

} // namespace
} // namespace aten_overlay
