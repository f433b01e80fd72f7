// The hooks of products.
#include "Install.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/products/Bmm.h>
#include <ATen/native/linalg_batched/products/Matmul.h>
#include <ATen/native/linalg_batched/products/MultiDot.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/addmm_native.h>
#include <ATen/ops/baddbmm_native.h>
#include <ATen/ops/bmm_native.h>
#include <ATen/ops/linalg_multi_dot_native.h>
#include <ATen/ops/matmul_native.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <ATen/ops/mm_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

bool try_bmm(const Tensor& A, const Tensor& B, const Tensor& C) {
  return batched::try_bmm(A, B, /*beta=*/0, /*alpha=*/1, C);
}

// The meta function has copied the first argument to C.
bool try_baddbmm(
    const Tensor&,
    const Tensor& A,
    const Tensor& B,
    const at::Scalar& beta,
    const at::Scalar& alpha,
    const Tensor& C) {
  return batched::try_bmm(A, B, beta, alpha, C);
}

bool try_mm(const Tensor& A, const Tensor& B, const Tensor& C) {
  return batched::try_mm(C, A, B, /*beta=*/0, /*alpha=*/1, C);
}

bool may_tile_addmm(
    const Tensor& addend,
    const Tensor& A,
    const Tensor& B,
    const at::Scalar&,
    const at::Scalar&) {
  return batched::may_tile_mm(A, B) && batched::is_plain_cpu(addend);
}

using Mm = RarelyHooked<
    at::native::structured_mm_out_cpu,
    &try_mm,
    &batched::may_tile_mm,
    const Tensor&,
    const Tensor&>;

using Addmm = RarelyHooked<
    at::native::structured_addmm_out_cpu,
    &batched::try_mm,
    &may_tile_addmm,
    const Tensor&,
    const Tensor&,
    const Tensor&,
    const at::Scalar&,
    const at::Scalar&>;

Tensor matmul(const Tensor& A, const Tensor& B) {
  auto product = is_on() ? batched::try_matmul(A, B) : std::nullopt;
  return product ? *std::move(product) : at::native::matmul(A, B);
}

Tensor multi_dot(at::TensorList tensors) {
  return is_on() && batched::has_batches(tensors)
      ? batched::multi_dot(tensors)
      : at::native::linalg_multi_dot(tensors);
}

Tensor& multi_dot_out(at::TensorList tensors, Tensor& out) {
  return is_on() && batched::has_batches(tensors)
      ? batched::multi_dot_out(tensors, out)
      : at::native::linalg_multi_dot_out(tensors, out);
}

const Installer product_installer([] {
  torch::Library& cpu = library_for(c10::DispatchKey::CPU);
  using Bmm = at::native::structured_bmm_out_cpu;
  using Baddbmm = at::native::structured_baddbmm_out_cpu;
  hook<Bmm, &try_bmm, 1>(cpu, "bmm", "bmm.out", &Bmm::meta);
  hook<Baddbmm, &try_baddbmm, 1>(cpu, "baddbmm", "baddbmm.out", &Baddbmm::meta);
  cpu.impl("mm", TORCH_FN(Mm::functional<&at::cpu::mm>));
  cpu.impl("mm.out", TORCH_FN(Mm::out<&at::cpu::mm_outf>));
  cpu.impl("addmm", TORCH_FN(Addmm::functional<&at::cpu::addmm>));
  cpu.impl("addmm.out", TORCH_FN(Addmm::out<&at::cpu::addmm_outf>));

  torch::Library& composite =
      library_for(c10::DispatchKey::CompositeImplicitAutograd);
  composite.impl("matmul", TORCH_FN(matmul));
  composite.impl("linalg_multi_dot", TORCH_FN(multi_dot));
  composite.impl("linalg_multi_dot.out", TORCH_FN(multi_dot_out));
  library_for(c10::DispatchKey::FuncTorchBatched)
      .impl("linalg_multi_dot", TORCH_FN(multi_dot));
});

} // namespace
} // namespace aten_overlay
