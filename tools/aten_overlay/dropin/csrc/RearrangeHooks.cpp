// The hooks of cat and of indexing.
#include "Structured.h"

#include <ATen/native/linalg_batched/elementwise/Rearrange.h>
#include <ATen/ops/cat_cpu_dispatch.h>
#include <ATen/ops/cat_native.h>
#include <ATen/ops/index_cpu_dispatch.h>
#include <ATen/ops/index_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

Tensor join_rows(const at::ITensorListRef& tensors, int64_t dim) {
  if (is_on() && batched::may_join(tensors, dim)) {
    StructuredCall<at::native::structured_cat_out_cpu, 1> call;
    call.meta(tensors, dim);
    if (batched::try_cat(tensors, dim, call.outputs[0])) {
      return std::move(call.outputs[0]);
    }
  }
  return at::cpu::cat(tensors, dim);
}

Tensor index_rows(
    const Tensor& self,
    const c10::List<std::optional<Tensor>>& indices) {
  const auto is_plain = [](const std::optional<Tensor>& index) {
    return !index || !index->defined() || batched::is_plain_cpu(*index);
  };
  if (!is_on() || !batched::may_index(self) ||
      !std::all_of(indices.begin(), indices.end(), is_plain)) {
    return at::cpu::index(self, indices);
  }
  StructuredCall<at::native::structured_index_out, 1> call;
  const auto indexed = call.meta(self, at::IOptTensorListRef(indices));
  if (!batched::try_index(call, indexed.sizes, indexed.strides)) {
    call.impl(self, indexed.sizes, indexed.strides, call.outputs[0]);
  }
  return std::move(call.outputs[0]);
}

const Installer rearrange_installer([] {
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  cpu.impl("cat", TORCH_FN(join_rows));
  cpu.impl("index.Tensor", TORCH_FN(index_rows));
});

} // namespace
} // namespace aten_overlay
