#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/GeneralizedEigh.h>
#include <ATen/native/linalg_batched/spectral/SpectralGradients.h>
#include <torch/library.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/real.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_generalized_eigh_stub);

namespace batched {
namespace {

// This takes large matrices, and names the cause if the kernel has failed.
void generalized_eigh_by_ops(const FunctionCall& call) {
  const auto is_spoiled = [](const Tensor& M) {
    return M.isfinite().flatten(-2).all(-1).logical_not();
  };
  const auto [factor, not_definite] = at::linalg_cholesky_ex(call.inputs[1]);
  const auto divide = [](const Tensor& triangle, const Tensor& M, bool upper) {
    return at::linalg_solve_triangular(triangle, M, upper);
  };
  const Tensor below = call.inputs[0].tril(-1),
               diagonal = at::real(call.inputs[0].diagonal(0, -2, -1)),
               A = below.add(below.mH()).add(diagonal.diag_embed()),
               half = divide(factor, A, /*upper=*/false),
               C = divide(factor, half.mH(), /*upper=*/false);
  call.info.copy_(is_spoiled(C).mul(2))
      .masked_fill_(not_definite.ne(0).logical_or(is_spoiled(factor)), 1);
  if (!call.has_failed()) {
    const auto [values, vectors] = at::linalg_eigh(C);
    call.outputs[0].copy_(values);
    call.outputs[1].copy_(divide(factor.mH(), vectors, /*upper=*/true));
  }
}

const Function kGeneralizedEigh(
    "generalized_eigh(Tensor A, Tensor B) -> (Tensor eigenvalues, Tensor "
    "eigenvectors)",
    "nn,nn->n:real,nn",
    {"B is not positive definite, or is not finite.",
     "A is not finite, or an eigenvalue overflows."},
    [](Op& op) {
      op.lane_cost = {1.1, 1.3, /*fewest=*/2};
      op.gpu = {32, 2, 32, 8192};
    },
    [](const FunctionCall& call) {
      if (call.suits_kernel()) {
        RUN_KERNEL(
            call,
            lanes_generalized_eigh_stub,
            apply_generalized_eigh,
            call.in(0),
            call.in(1),
            call.out(0),
            call.out(1),
            call.status(),
            sweep_limit());
      }
      if (!call.suits_kernel() || call.has_failed()) {
        generalized_eigh_by_ops(call);
      }
    });

Tensor tied_eigh_backward(
    const std::optional<Tensor>& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V) {
  return eigh_backward(gL.value_or(Tensor()), gV, L, V);
}

// The derivative is written in Python, and reaches the rule of Note [Gradients
// at ties] by this op. Every transform sees the ops that it is made of.
TORCH_LIBRARY_FRAGMENT(batched_linalg, m) {
  m.def("_eigh_backward(Tensor? gL, Tensor gV, Tensor L, Tensor V) -> Tensor");
  for (const auto key :
       {DispatchKey::CompositeImplicitAutograd,
        DispatchKey::FuncTorchBatchedDecomposition,
        DispatchKey::Batched}) {
    m.impl("_eigh_backward", torch::dispatch(key, &tied_eigh_backward));
  }
}

} // namespace
} // namespace batched
} // namespace at::native
