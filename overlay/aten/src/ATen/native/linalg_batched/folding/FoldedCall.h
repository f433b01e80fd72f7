#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/linalg_batched/folding/FoldedBatch.h>
#include <ATen/native/linalg_batched/folding/Sharing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/empty_strided.h>
#endif

// The parts that a hook builds its fold from: see Note [Fold functions].

namespace at::native::batched {

// Drops the copies that `expand` made, where they count as one matrix, and
// counts the route.
inline void start_fold(const Sharing& sharing, Tensor& A, Tensor& pivots) {
  const bool has_gradient = GradMode::is_enabled() && A.requires_grad();
  const bool collapsed = sharing.by_strides && collapse(A, pivots);
  record_route(
      sharing.problem,
      Route::Folded,
      collapsed && has_gradient ? "the forward pass only, as each copy of an "
                                  "expanded matrix has a gradient"
                                : "distinct matrices in it: ",
      collapsed && has_gradient ? 0 : sharing.matrices);
}

// The arguments of the folded call, and the way back from its results. Making
// one counts the route.
struct FoldedCall {
  Tensor A, pivots, B;
  std::optional<FoldedBatch> batch;
  int64_t k;
  bool left;

  FoldedCall(
      const Sharing& sharing,
      Tensor matrix,
      Tensor its_pivots,
      const Tensor& operand,
      bool on_left)
      : A(std::move(matrix)),
        pivots(std::move(its_pivots)),
        k(sharing.problem.right_hand_sides),
        left(on_left) {
    start_fold(sharing, A, pivots);
    B = operand.expand(
        with_sides(sharing.batch, {operand.size(-2), operand.size(-1)}));
    batch.emplace(A, B);
    B = batch->fold(B, left);
  }

  Tensor unfold(const Tensor& X) const {
    // Under torch.func.jvp, a view of a lazily conjugated result of a solve
    // fails an assertion.
    return batch->unfold(
        may_be_differentiated(X) ? X.resolve_conj() : X, k, left);
  }
};

inline std::optional<FoldedCall> try_fold(
    const Op& op,
    Level level,
    const Tensor& A,
    const Tensor& pivots,
    const Tensor& B,
    bool left = true) {
  const auto sharing = find_sharing(op, level, A, pivots, B, left);
  if (!sharing || !folding_pays(*sharing)) {
    return std::nullopt;
  }
  return FoldedCall(*sharing, A, pivots, B, left);
}

// Folds the call of a structured op that can solve in place, and returns
// whether it has filled X. solve(A, pivots, B, X) has to call that op's out=
// form.
template <typename Solve>
bool try_fold_in_place(
    const Op& op,
    Tensor A,
    Tensor pivots,
    const Tensor& B,
    bool left,
    const Tensor& X,
    const Solve& solve) {
  const auto sharing = find_sharing(op, Level::Kernel, A, pivots, B, left);
  if (!sharing || !folding_pays(*sharing)) {
    return false;
  }
  start_fold(*sharing, A, pivots);
  A = apart_from(A, {X});
  pivots = apart_from(pivots, {X});
  X.copy_(apart_from(B, {X}, &X));
  // A solve from the right leaves conj(X) in memory, under the conjugate bit.
  const bool conjugated = !left && X.is_complex();
  for (const Tensor& piece : FoldedBatch(A, X).pieces(X)) {
    const FoldedBatch batch(A, piece);
    Tensor folded = batch.fold(piece, left);
    solve(A, pivots, folded.alias(), folded);
    const bool was_conjugated = folded.is_conj();
    folded._set_conj(false);
    if (was_conjugated != conjugated) {
      folded.conj_physical_();
    }
    if (!folded.is_alias_of(X)) {
      piece.copy_(
          batch.unfold(folded, sharing->problem.right_hand_sides, left));
    }
  }
  X._set_conj(conjugated);
  return true;
}

// Returns X as an op would: with these strides, and not as a view.
inline Tensor with_strides(const Tensor& X, IntArrayRef strides) {
  if (isTensorSubclassLike(X)) {
    return X;
  }
  if (X.strides() == strides && !may_be_differentiated(X)) {
    return X.detach();
  }
  const Tensor result = at::empty_strided(X.sizes(), strides, X.options());
  result._set_conj(X.is_conj());
  return result.copy_(X);
}

inline Tensor with_layout(const Tensor& X, bool column_major = true) {
  return with_strides(
      X, batched_matrix_contiguous_strides(X.sizes(), column_major));
}

// Repeats an output that belongs to a matrix, such as its rank, for each copy
// of that matrix.
inline Tensor
repeated(const Tensor& output, IntArrayRef batch, int64_t rank = 0) {
  const auto last = output.sizes().slice(output.dim() - rank);
  return output.expand(with_sides(batch, last)).clone(MemoryFormat::Contiguous);
}

inline bool can_write(const Tensor& out, const Tensor& A, ScalarType dtype) {
  return is_eager(out) && out.scalar_type() == dtype &&
      out.device() == A.device();
}

} // namespace at::native::batched
