// The hooks of products on CUDA. The host's kernels lie in a library that a CPU
// build lacks, so a call that is declined goes back through the dispatcher.
#include "Install.h"
#include "Structured.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/linalg_batched/products/Bmm.h>
#include <ATen/ops/baddbmm_meta.h>
#include <ATen/ops/bmm_meta.h>
#include <c10/core/DeviceGuard.h>

namespace aten_overlay {
namespace {

// Runs an op's meta function and the hook. The arguments end in `out`, if the
// call has one.
template <typename Meta>
std::optional<Tensor> try_cuda_product(c10::ArrayRef<c10::IValue> arguments) {
  constexpr bool kAdds = std::is_same_v<Meta, at::meta::structured_baddbmm>;
  const Tensor &A = arguments[kAdds].toTensor(),
               &B = arguments[kAdds + 1].toTensor();
  const auto is_usual = [&](const c10::IValue& value) {
    return !value.isTensor() ||
        (value.toTensor().device() == A.device() &&
         value.toTensor().dtype() == A.dtype());
  };
  if (A.dim() != 3 || B.dim() != 3 ||
      !at::native::batched::may_take_bmm(A, B) ||
      !at::native::batched::takes_bmm(A, B, A.size(0)) ||
      !std::all_of(arguments.begin(), arguments.end(), is_usual)) {
    return std::nullopt;
  }
  const c10::DeviceGuard guard(A.device());
  decltype(with_outputs<Meta, 1>(&at::impl::MetaBase::set_output_strided)) call;
  const at::Scalar beta = kAdds ? arguments[3].toScalar() : 0,
                   alpha = kAdds ? arguments[4].toScalar() : 1;
  if (arguments.size() > (kAdds ? 5 : 2)) {
    call.given = {&arguments.back().toTensor()};
  }
  if constexpr (kAdds) {
    call.meta(arguments[0].toTensor(), A, B, beta, alpha);
  } else {
    call.meta(A, B);
  }
  const Tensor& C = call.outputs[0];
  return at::native::batched::try_bmm(A, B, beta, alpha, C) ? std::optional(C)
                                                            : std::nullopt;
}

template <typename Meta, typename HostKernel>
class CudaProduct final : public c10::OperatorKernel {
 public:
  explicit CudaProduct(HostKernel host) : host_(std::move(host)) {}

  void operator()(
      const c10::OperatorHandle& op,
      c10::DispatchKeySet keys,
      c10::Stack* stack) {
    const size_t count = op.schema().arguments().size();
    auto result = is_on()
        ? try_cuda_product<Meta>(torch::jit::last(*stack, count))
        : std::nullopt;
    if (!result) {
      return host_.callBoxed(op, keys, stack);
    }
    torch::jit::drop(*stack, count);
    torch::jit::push(*stack, *std::move(result));
  }

 private:
  HostKernel host_;
};

template <typename Meta, typename Handle>
auto hook_on_cuda(const Handle& op, int)
    -> decltype(void(op.getComputedKernelForDispatchKey({}))) {
  constexpr auto kCuda = c10::DispatchKey::CUDA;
  auto host = op.getComputedKernelForDispatchKey(kCuda);
  library_for(kCuda).impl(
      c10::toString(op.operator_name()).c_str(),
      torch::CppFunction::makeFromBoxedFunctor(
          std::make_unique<CudaProduct<Meta, decltype(host)>>(
              std::move(host))));
}

// Older releases do not hand out a kernel, and so keep their products.
template <typename Meta, typename Handle>
void hook_on_cuda(const Handle&, ...) {}

const Installer cuda_product_installer([] {
  if (!with_cuda) {
    return;
  }
  auto& ops = c10::Dispatcher::singleton();
  for (const char* overload : {"", "out"}) {
    hook_on_cuda<at::meta::structured_bmm>(
        ops.findSchemaOrThrow("aten::bmm", overload), 0);
    hook_on_cuda<at::meta::structured_baddbmm>(
        ops.findSchemaOrThrow("aten::baddbmm", overload), 0);
  }
});

} // namespace
} // namespace aten_overlay
