// The hooks of reductions over a few terms, and of cross.
#include "Structured.h"

#include <ATen/native/linalg_batched/elementwise/Reductions.h>
#include <ATen/native/linalg_batched/elementwise/Sum.h>
#include <ATen/native/linalg_batched/elementwise/Terms.h>
#include <ATen/ops/all_cpu_dispatch.h>
#include <ATen/ops/all_native.h>
#include <ATen/ops/amax_cpu_dispatch.h>
#include <ATen/ops/amax_native.h>
#include <ATen/ops/amin_cpu_dispatch.h>
#include <ATen/ops/amin_native.h>
#include <ATen/ops/any_cpu_dispatch.h>
#include <ATen/ops/any_native.h>
#include <ATen/ops/argmax_cpu_dispatch.h>
#include <ATen/ops/argmax_native.h>
#include <ATen/ops/argmin_cpu_dispatch.h>
#include <ATen/ops/argmin_native.h>
#include <ATen/ops/linalg_cross_cpu_dispatch.h>
#include <ATen/ops/linalg_cross_native.h>
#include <ATen/ops/linalg_vector_norm_cpu_dispatch.h>
#include <ATen/ops/linalg_vector_norm_native.h>
#include <ATen/ops/max_cpu_dispatch.h>
#include <ATen/ops/max_native.h>
#include <ATen/ops/min_cpu_dispatch.h>
#include <ATen/ops/min_native.h>
#include <ATen/ops/sum_cpu_dispatch.h>
#include <ATen/ops/sum_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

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

using Dim = std::optional<int64_t>;

bool may_reduce(const Tensor& self, Dims dims) {
  return dims && batched::may_reduce_in_tiles(self, *dims);
}
bool may_reduce(const Tensor& self, Dim dim) {
  return dim && batched::may_reduce_in_tiles(self, *dim);
}
bool may_reduce(const Tensor& self, IntArrayRef dims) {
  return batched::may_reduce_in_tiles(self, dims);
}
bool may_reduce(const Tensor& self, int64_t dim) {
  return batched::may_reduce_in_tiles(self, dim);
}

// For an op that takes a tensor, dimensions of type D, and keepdim.
template <typename Kernel, auto Hook, typename D>
struct Reduction {
  static bool test(const Tensor& self, D dims, bool) {
    return may_reduce(self, dims);
  }
  static bool hook(const Tensor& self, D dims, bool, const Tensor& result) {
    return Hook(self, dims, result);
  }
  using Type = RarelyHooked<Kernel, &hook, &test, const Tensor&, D, bool>;
};

template <bool WantsAll>
bool try_flags(const Tensor& self, Dims dims, const Tensor& result) {
  return batched::try_all_or_any(self, dims, WantsAll, result);
}

template <bool WantsAll>
bool try_all_flags(const Tensor& self, const Tensor& result) {
  return try_flags<WantsAll>(self, std::nullopt, result);
}

template <typename Kernel, bool WantsAll>
using Scan = RarelyHooked<
    Kernel,
    &try_all_flags<WantsAll>,
    &batched::may_scan,
    const Tensor&>;

template <bool IsLargest>
bool try_values(const Tensor& self, IntArrayRef dims, const Tensor& result) {
  return batched::try_extreme_values(self, dims, IsLargest, result);
}

template <bool IsLargest>
bool try_places(const Tensor& self, Dim dim, const Tensor& result) {
  return batched::try_extreme_places(self, dim, IsLargest, nullptr, result);
}

template <typename Kernel, bool IsLargest>
std::tuple<Tensor, Tensor>
extremes(const Tensor& self, int64_t dim, bool keep) {
  if (!is_on() || !may_reduce(self, dim)) {
    return IsLargest ? at::cpu::max(self, dim, keep)
                     : at::cpu::min(self, dim, keep);
  }
  StructuredCall<Kernel, 2> call;
  dim = call.meta(self, dim, keep).dim;
  auto& [values, indices] = call.outputs;
  if (!batched::try_extreme_places(self, dim, IsLargest, &values, indices)) {
    call.impl(self, dim, keep, values, indices);
  }
  return {std::move(values), std::move(indices)};
}

bool may_norm(const Tensor& self, const at::Scalar&, Dims dims, bool, Dtype) {
  return may_reduce(self, dims);
}

bool try_norm(
    const Tensor& self,
    const at::Scalar& ord,
    Dims dims,
    bool,
    Dtype,
    const Tensor& result) {
  return batched::try_vector_norm(self, ord, dims, result);
}

using Norm = RarelyHooked<
    at::native::structured_linalg_vector_norm_out,
    &try_norm,
    &may_norm,
    const Tensor&,
    const at::Scalar&,
    Dims,
    bool,
    Dtype>;

bool may_cross(const Tensor& a, const Tensor& b, int64_t) {
  return batched::may_cross_in_tiles(a, b);
}

using Cross = RarelyHooked<
    at::native::structured_linalg_cross_out,
    &batched::try_cross,
    &may_cross,
    const Tensor&,
    const Tensor&,
    int64_t>;

#define HOOK_REDUCTION(op, overload, kernel, hook, D)                \
  {                                                                  \
    using Op = Reduction<structured_##kernel##_out, &hook, D>::Type; \
    cpu.impl(#op overload, TORCH_FN(Op::functional<&at::cpu::op>));  \
  }

const Installer reduction_installer([] {
  using namespace at::native;
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  cpu.impl("sum.dim_IntList", TORCH_FN(Sum::functional<&at::cpu::sum>));
  cpu.impl("sum.IntList_out", TORCH_FN(aten_overlay::sum_out));
  cpu.impl(
      "linalg_vector_norm",
      TORCH_FN(Norm::functional<&at::cpu::linalg_vector_norm>));
  cpu.impl("linalg_cross", TORCH_FN(Cross::functional<&at::cpu::linalg_cross>));
  cpu.impl("max.dim", TORCH_FN((extremes<structured_max_out, true>)));
  cpu.impl("min.dim", TORCH_FN((extremes<structured_min_out, false>)));
  cpu.impl(
      "all",
      TORCH_FN(
          (Scan<structured_all_all_out, true>::functional<&at::cpu::all>)));
  cpu.impl(
      "any",
      TORCH_FN(
          (Scan<structured_any_all_out, false>::functional<&at::cpu::any>)));
  HOOK_REDUCTION(all, ".dim", all, try_flags<true>, int64_t)
  HOOK_REDUCTION(any, ".dim", any, try_flags<false>, int64_t)
  HOOK_REDUCTION(all, ".dims", all_dims, try_flags<true>, Dims)
  HOOK_REDUCTION(any, ".dims", any_dims, try_flags<false>, Dims)
  HOOK_REDUCTION(amax, "", amax, try_values<true>, IntArrayRef)
  HOOK_REDUCTION(amin, "", amin, try_values<false>, IntArrayRef)
  HOOK_REDUCTION(argmax, "", argmax, try_places<true>, Dim)
  HOOK_REDUCTION(argmin, "", argmin, try_places<false>, Dim)
});

} // namespace
} // namespace aten_overlay
