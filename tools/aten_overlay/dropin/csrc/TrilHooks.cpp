// The hooks that mend tril and triu, as the series does in their kernel.
#include "Structured.h"

#include <ATen/ops/tril_native.h>
#include <ATen/ops/triu_native.h>

namespace aten_overlay {
namespace {

// Stock's tril and triu step through `out` by stride(-3), which is wrong for
// most layouts. lu_unpack and lu pass their outputs on to them.
template <bool Upper>
bool try_triangle(const Tensor& self, int64_t diagonal, const Tensor& out) {
  if (out.dim() <= 3 || out.is_same(self) ||
      out.strides() == IntArrayRef(c10::contiguous_strides(out.sizes()))) {
    return false;
  }
  out.copy_(Upper ? self.triu(diagonal) : self.tril(diagonal));
  return true;
}

const Installer tril_installer([] {
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  using Tril = at::native::structured_tril_cpu;
  using Triu = at::native::structured_triu_cpu;
  hook<Tril, &try_triangle<false>, 1>(cpu, nullptr, "tril.out", &Tril::meta);
  hook<Triu, &try_triangle<true>, 1>(cpu, nullptr, "triu.out", &Triu::meta);
});

} // namespace
} // namespace aten_overlay
