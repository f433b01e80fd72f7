#pragma once

#include <ATen/core/Tensor.h>

// Note [Folding a batch into right-hand sides]
// If one matrix A serves many B_i, then A^{-1} [B_1 B_2 ...] solves them all,
// and sum_i G_i X_i^H = [G_1 G_2 ...] [X_1 X_2 ...]^H is the gradient of A.
// Neither needs a copy of A for each B_i.
//
// All here is made of differentiable ops and goes by shapes alone. It thus
// works on any device, in kernels and in derivative formulas.

namespace at::native::batched {

// Moves the batch dimensions along which a matrix is broadcast into the columns
// of its operand, or into the rows if the operand stands on the matrix's left.
class FoldedBatch {
 public:
  // The batch shapes of A and B must broadcast.
  FoldedBatch(const Tensor& A, const Tensor& B);

  bool is_trivial() const {
    return shared_dims_ == 0;
  }

  // The batch shape of the result.
  c10::SymIntArrayRef batch() const {
    return batch_;
  }

  // (batch, n, k) to (A's batch, n, copies * k) if `left`, and otherwise
  // (batch, k, n) to (A's batch, copies * k, n).
  Tensor fold(const Tensor& B, bool left) const;

  // The inverse of fold, as a view.
  Tensor unfold(const Tensor& X, const c10::SymInt& k, bool left) const;

  // X has the whole batch, and is dense. Folding it is a view if the shared
  // dimensions come last. If not, this cuts a large X along one of them, so
  // that the copies can be made a piece at a time.
  std::vector<Tensor> pieces(const Tensor& X) const;

 private:
  SymDimVector matrix_batch_, batch_;
  // The batch dimensions, with the shared ones last.
  DimVector order_;
  int64_t shared_dims_ = 0;
  c10::SymInt copies_ = 1;
};

// A @ X if `left`, and otherwise X @ A, with no copies of A.
TORCH_API Tensor
matmul_shared(const Tensor& A, const Tensor& X, bool left = true);

// L @ R, summed over the batch dimensions along which A is broadcast. L and R
// have the batch shape of the result of a solve, or R broadcasts to it.
TORCH_API Tensor
matmul_summed_to(const Tensor& A, const Tensor& L, const Tensor& R);

// A, with size 1 in each batch dimension that it has by `expand`. A is returned
// as it is if it may be differentiated, as each copy has its own derivative.
TORCH_API Tensor collapse_if_constant(const Tensor& A);

// Narrows A to size 1 in each batch dimension that it has by `expand`, even if
// it has derivatives. If `pivots` is defined, a dimension is narrowed in both
// tensors, and only if both are expanded along it. Returns whether any was.
bool collapse(Tensor& A, Tensor& pivots);

} // namespace at::native::batched
