#pragma once

#include <ATen/native/linalg_batched/autograd/Backward.h>
#include <ATen/native/linalg_batched/folding/FoldedBatch.h>
#include <ATen/native/linalg_batched/kernels/SolverGradients.h>

// What the gradients of the LU, Cholesky and triangular families share.

namespace at::native::batched {

// For the gradients that are mostly one solve, whose columns a GPU's threads
// share.
inline void describe_gradient_by_columns(Op& op) {
  describe_backward_op(op);
  op.gpu.side = 32;
  op.gpu.square_bytes = 16000;
}

// -L R, summed to the batch of A.
inline Tensor
negated_product(const Tensor& A, const Tensor& L, const Tensor& R) {
  return matmul_summed_to(A, L, R).neg();
}

// Runs the kernel for the gradients of A and B in A X = B. X A = B is
// A^T X^T = B^T, which the caller has allowed for in `system`. `rank` is 1 if X
// holds vectors.
inline TwoGradients system_gradients(
    KernelOperands& operands,
    const MatrixBatch& factors,
    const SavedSystem& system,
    const Tensor& gX,
    const Tensor& X,
    int64_t rank,
    bool left,
    Wanted wanted) {
  Tensor gA, gB;
  lanes_system_backward_stub(
      operands.device(),
      factors,
      system,
      operands.read(X).transposed(!left),
      operands.read(gX).transposed(!left),
      operands.write_if(wanted[0], gA, {factors.rows, factors.rows}, !left),
      operands.write_if(wanted[1], gB, sides_of(X, rank), !left));
  return {std::move(gA), std::move(gB)};
}

} // namespace at::native::batched
