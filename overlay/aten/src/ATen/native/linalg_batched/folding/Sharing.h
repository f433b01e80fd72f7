#pragma once

#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/Recording.h>
#include <ATen/native/linalg_batched/folding/Level.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/native/linalg_batched/routing/Problem.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

// Whether a call shares its matrix, and whether folding it pays.

namespace at::native::batched {

// Tracers and subclasses should see the op itself, and may have symbolic sizes.
inline bool is_eager(const Tensor& tensor) {
  constexpr DispatchKeySet kTraced(
      {DispatchKey::Python, DispatchKey::Functionalize, DispatchKey::Batched});
  return !tensor.key_set().has_any(kTraced) && tensor.layout() == kStrided &&
      !tensor.is_nested() && !tensor.is_meta();
}

inline bool may_fold(const Tensor& A, const Tensor& B) {
  if (A.dim() < 2 || B.dim() < 1 || std::max(A.dim(), B.dim()) < 3 ||
      !routes_are_on_for(A) || c10::impl::dispatch_mode_enabled() ||
      !is_eager(A) || !is_eager(B)) {
    return false;
  }
  const bool lanes_are_forced = policy() == Policy::Lanes &&
      std::max(A.size(-2), A.size(-1)) <= kMaxLaneSize;
  return !lanes_are_forced && A.numel() > 0 && B.numel() > 0 &&
      A.dtype() == B.dtype() && A.device() == B.device();
}

inline bool is_expanded(const Tensor& A) {
  for (const auto d : c10::irange(A.dim() - 2)) {
    if (A.stride(d) == 0 && A.size(d) > 1) {
      return true;
    }
  }
  return false;
}

// A call with valid shapes in which some matrix serves more than one system.
struct Sharing {
  Problem problem;
  DimVector batch;
  int64_t matrices;
  // Whether the copies that `expand` made count as one matrix.
  bool by_strides;
  // Whether the derivative formulas would copy the matrix for each system.
  bool formulas_would_copy;
  bool on_cpu;
};

// This is on the path of every batched call, so it touches only metadata.
inline std::optional<Sharing> find_sharing(
    const Op& op,
    Level level,
    const Tensor& A,
    const Tensor& pivots,
    const Tensor& B,
    bool left) {
  // See Note [Checkpointing].
  if (!may_fold(A, B) || B.dim() < 2 ||
      (level != Level::Kernel && saves_through_hooks()) ||
      (!op.goes_by_area && A.size(-2) != A.size(-1)) ||
      A.size(-2) != B.size(left ? -2 : -1) ||
      (pivots.defined() &&
       (!is_eager(pivots) || pivots.sizes() != batch_shape(A, 1)))) {
    return std::nullopt;
  }
  auto batch = common_batch(batch_shape(A), batch_shape(B));
  if (!batch) {
    return std::nullopt;
  }
  const bool by_strides = level == Level::Kernel || !may_be_differentiated(A);
  const int64_t systems = c10::multiply_integers(*batch);
  int64_t matrices = 1;
  for (const auto d : c10::irange(A.dim() - 2)) {
    const bool repeats = by_strides && A.stride(d) == 0 &&
        (!pivots.defined() || pivots.stride(d) == 0);
    matrices *= repeats ? 1 : A.size(d);
  }
  if (matrices == systems) {
    return std::nullopt;
  }
  const Problem problem{
      &op,
      A.scalar_type(),
      systems,
      A.size(-2),
      A.size(-1),
      B.size(left ? -1 : -2),
      A.is_cuda()};
  const bool formulas_would_copy = level == Level::Autograd &&
      (may_be_differentiated(A) || may_be_differentiated(B));
  return Sharing{
      problem,
      *std::move(batch),
      matrices,
      by_strides,
      formulas_would_copy,
      A.is_cpu()};
}

inline bool saves_enough(const Sharing& sharing) {
  const Problem& problem = sharing.problem;
  // A LAPACK call costs about as much as copying this many entries.
  constexpr int64_t kEntriesPerCall = 128;
  const int64_t saving = (problem.batch - sharing.matrices) *
      (problem.rows * problem.cols + kEntriesPerCall);
  return policy() != Policy::Auto || saving >= problem.op->fold.least_saving;
}

inline bool lanes_win(const Sharing& sharing) {
  Problem problem = sharing.problem;
  const FoldRule& rule = problem.op->fold;
  // Without a fold, such derivative formulas make a matrix for each system.
  // That is accepted while those matrices take at most four times the memory of
  // B.
  if (problem.cols > rule.most_lane_columns || !sharing.on_cpu ||
      (sharing.formulas_would_copy &&
       problem.cols > 4 * problem.right_hand_sides)) {
    return false;
  }
  problem.op = rule.rival ? rule.rival : problem.op;
  return peek_route(problem) == Route::Lanes;
}

// On a GPU each small op of a fold takes as long as copying millions of
// entries, and the libraries are slow for a small matrix with many columns.
inline bool pays_on_gpu(const Sharing& sharing) {
  const Problem& problem = sharing.problem;
  return problem.rows > problem.op->gpu.side &&
      (problem.batch - sharing.matrices) * problem.rows * problem.cols >=
      (1 << 21);
}

// An op that has no GPU kernel folds as on the CPU. That also keeps a broadcast
// matrix from stock's lstsq, which writes beyond its infos for one.
inline bool folding_pays(const Sharing& sharing) {
  const Problem& problem = sharing.problem;
  return problem.on_gpu && problem.op->gpu.side > 0 && policy() == Policy::Auto
      ? pays_on_gpu(sharing)
      : saves_enough(sharing) && !lanes_win(sharing);
}

} // namespace at::native::batched
