// The hooks of bmm, baddbmm and multi_dot.
#include "Install.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/hooks/Bmm.h>
#include <ATen/native/linalg_batched/hooks/MultiDot.h>
#include <ATen/ops/baddbmm_native.h>
#include <ATen/ops/bmm_native.h>
#include <ATen/ops/linalg_multi_dot_native.h>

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

  torch::Library& composite =
      library_for(c10::DispatchKey::CompositeImplicitAutograd);
  composite.impl("linalg_multi_dot", TORCH_FN(multi_dot));
  composite.impl("linalg_multi_dot.out", TORCH_FN(multi_dot_out));
  library_for(c10::DispatchKey::FuncTorchBatched)
      .impl("linalg_multi_dot", TORCH_FN(multi_dot));
});

} // namespace
} // namespace aten_overlay
