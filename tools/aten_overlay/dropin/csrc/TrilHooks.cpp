// The hooks of tril and triu.
#include "Structured.h"

#include <ATen/native/linalg_batched/elementwise/Elementwise.h>
#include <ATen/ops/tril_cpu_dispatch.h>
#include <ATen/ops/tril_native.h>
#include <ATen/ops/triu_cpu_dispatch.h>
#include <ATen/ops/triu_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

template <bool Upper>
bool try_triangle(const Tensor& self, int64_t diagonal, const Tensor& out) {
  if (batched::try_triangle(self, diagonal, Upper, out)) {
    return true;
  }
  // Stock's kernel steps through `out` by stride(-3), which is wrong for most
  // layouts. lu_unpack and lu pass their outputs on to it.
  if (out.dim() <= 3 || out.is_same(self) ||
      out.strides() == IntArrayRef(c10::contiguous_strides(out.sizes()))) {
    return false;
  }
  out.copy_(Upper ? self.triu(diagonal) : self.tril(diagonal));
  return true;
}

template <bool Upper>
Tensor& triangle_in_place(Tensor& self, int64_t diagonal) {
  if (is_on() && self.dim() > 2 &&
      batched::try_triangle(self, diagonal, Upper, self)) {
    return self;
  }
  return Upper ? at::cpu::triu_(self, diagonal)
               : at::cpu::tril_(self, diagonal);
}

const Installer tril_installer([] {
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  using Tril = at::native::structured_tril_cpu;
  using Triu = at::native::structured_triu_cpu;
  hook<Tril, &try_triangle<false>, 1>(cpu, "tril", "tril.out", &Tril::meta);
  hook<Triu, &try_triangle<true>, 1>(cpu, "triu", "triu.out", &Triu::meta);
  cpu.impl("tril_", TORCH_FN(triangle_in_place<false>));
  cpu.impl("triu_", TORCH_FN(triangle_in_place<true>));
});

} // namespace
} // namespace aten_overlay
