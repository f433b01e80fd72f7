// The functions that rest on the Schur form.
// See Note [Functions that ATen lacks].
#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/functions/Function.h>
#include <ATen/native/linalg_batched/kernels/Logarithm.h>
#include <ATen/native/linalg_batched/kernels/Schur.h>
#include <ATen/native/linalg_batched/kernels/Sylvester.h>
#include <ATen/native/linalg_batched/lapack/LargeSchur.h>

namespace at::native {

DEFINE_DISPATCH(lanes_schur_stub);
DEFINE_DISPATCH(lanes_sylvester_stub);
DEFINE_DISPATCH(lanes_discrete_lyapunov_stub);
DEFINE_DISPATCH(lanes_matrix_sqrt_stub);
DEFINE_DISPATCH(lanes_matrix_log_stub);

namespace batched {
namespace {

// The messages are in the order of Failure.
std::vector<const char*> schur_causes(
    const char* ill_posed = nullptr,
    const char* negative_value = nullptr) {
  return {
      "The input is not finite.",
      "The result overflows, or a step towards it.",
      ill_posed,
      "The QR iteration did not converge.",
      negative_value};
}

// Beyond the longest side, a GPU is no faster than the CPU and the copies.
template <int64_t LongestGpuSide>
void describe_schur(Op& op) {
  op.passes = 20;
  op.lane_cost = {1.5, 1.4};
  op.gpu = {LongestGpuSide, 2, 256, 2048};
}

void run_sylvester(const FunctionCall& call, const MatrixBatch* B) {
  RUN_KERNEL(
      call,
      lanes_sylvester_stub,
      apply_sylvester,
      call.in(0),
      B,
      call.in(call.inputs.size() - 1),
      call.out(0),
      call.status(),
      sweep_limit());
}

void run_logarithm(const FunctionCall& call, const MatrixBatch* direction) {
  RUN_KERNEL(
      call,
      lanes_matrix_log_stub,
      apply_matrix_log,
      call.in(0),
      direction,
      call.out(0),
      call.status(),
      sweep_limit());
}

const Function kSchur(
    "schur(Tensor A) -> (Tensor T, Tensor Z)",
    "nn->nn,nn",
    schur_causes(),
    describe_schur<16>,
    [](const FunctionCall& call) {
      RUN_KERNEL(
          call,
          lanes_schur_stub,
          apply_schur,
          call.in(0),
          call.out(0),
          call.out(1),
          call.status(),
          sweep_limit());
    });

const Function kSylvester(
    "solve_sylvester(Tensor A, Tensor B, Tensor C) -> Tensor",
    "mm,nn,mn->mn",
    schur_causes(
        "The equation is singular, because A and -B share an eigenvalue to "
        "working precision."),
    describe_schur<6>,
    [](const FunctionCall& call) {
      const MatrixBatch B = call.in(1);
      run_sylvester(call, &B);
    });

const Function kDiscreteLyapunov(
    "solve_discrete_lyapunov(Tensor A, Tensor Q) -> Tensor",
    "nn,nn->nn",
    schur_causes(
        "The equation is singular, because an eigenvalue of A times the "
        "conjugate of one is 1 to working precision."),
    describe_schur<12>,
    [](const FunctionCall& call) {
      RUN_KERNEL(
          call,
          lanes_discrete_lyapunov_stub,
          apply_discrete_lyapunov,
          call.in(0),
          call.in(1),
          call.out(0),
          call.status(),
          sweep_limit());
    });

const Function kMatrixSqrt(
    "matrix_sqrt(Tensor A) -> Tensor",
    "nn->nn",
    schur_causes(
        "The matrix has no principal square root, because zero is a defective "
        "eigenvalue to working precision.",
        "The matrix has a negative eigenvalue to working precision, so its "
        "principal square root is not real. Pass a complex matrix for that."),
    describe_schur<12>,
    [](const FunctionCall& call) {
      RUN_KERNEL(
          call,
          lanes_matrix_sqrt_stub,
          apply_matrix_sqrt,
          call.in(0),
          call.out(0),
          call.status(),
          sweep_limit());
    });

// It takes the root X, and solves X Y + Y X = D.
const Function kMatrixSqrtDerivative(
    "_matrix_sqrt_derivative(Tensor X, Tensor D) -> Tensor",
    "nn,nn->nn",
    schur_causes(
        "The square root has no derivative at a singular matrix or a half "
        "turn."),
    describe_schur<6>,
    [](const FunctionCall& call) { run_sylvester(call, /*B=*/nullptr); });

const Function kMatrixLog(
    "matrix_log(Tensor A) -> Tensor",
    "nn->nn",
    schur_causes(
        "The matrix is singular to working precision, so it has no logarithm.",
        "The matrix has a negative eigenvalue to working precision, so its "
        "principal logarithm is not real. Pass a complex matrix for that."),
    describe_schur<12>,
    [](const FunctionCall& call) {
      run_logarithm(call, /*direction=*/nullptr);
    });

const Function kMatrixLogDerivative(
    "_matrix_log_derivative(Tensor A, Tensor D) -> Tensor",
    "nn,nn->nn",
    schur_causes(
        "The matrix is singular to working precision.",
        "The logarithm has no derivative at a half turn."),
    describe_schur<12>,
    [](const FunctionCall& call) {
      const MatrixBatch direction = call.in(1);
      run_logarithm(call, &direction);
    });

} // namespace
} // namespace batched
} // namespace at::native
