#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lu/SharedMatrix.h>

#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/lu/Lu.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_solve_ex.h>
#include <ATen/ops/linalg_lstsq.h>
#endif

namespace at::native::batched {
namespace {

// Under vmap, the op's batch rule pads the factors and info to the rank of B.
FourTensors solve_unpadded(const Tensor& A, const Tensor& B, bool left) {
  auto [X, LU, pivots, info] = at::_linalg_solve_ex(A, B, left);
  for (int64_t rank = LU.dim(); rank > A.dim(); --rank) {
    for (Tensor* output : {&LU, &pivots, &info}) {
      *output = output->squeeze(0);
    }
  }
  return {X, LU, pivots, info};
}

// Runs _linalg_solve_ex without copying A. B holds matrices, not vectors. The
// factors and info that it returns are those of the distinct matrices in A.
FourTensors solve_shared(
    const Sharing& sharing,
    const Tensor& A,
    const Tensor& B,
    bool left) {
  if (!folding_pays(sharing)) {
    return solve_unpadded(
        collapse_if_constant(A),
        B.expand(with_sides(sharing.batch, {B.size(-2), B.size(-1)})),
        left);
  }
  const FoldedCall call(sharing, A, Tensor(), B, left);
  auto [X, LU, pivots, info] = solve_unpadded(call.A, call.B, left);
  return {call.unfold(X), LU, pivots, info};
}

void check_solve(const Tensor& info, bool check_errors) {
  if (check_errors) {
    at::_linalg_check_errors(info, "torch.linalg.solve_ex", info.dim() == 0);
  }
}

// B is vmapped along its first dimension. This says whether the op would read
// one slice of it as vectors.
bool holds_vmapped_vectors(const Tensor& A, const Tensor& B) {
  return B.dim() == 2 || B.sizes().slice(1) == batch_shape(A, 1);
}

} // namespace

std::optional<std::tuple<Tensor, Tensor>> fold_solve_ex(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors) {
  if (!may_fold(A, B)) {
    return std::nullopt;
  }
  // This depends on the shape that A has before it is collapsed.
  const bool vectors = linalg_solve_is_vector_rhs(A, B);
  if (vectors && !(left && is_expanded(A))) {
    return std::nullopt;
  }
  const Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  const auto sharing = find_sharing(kSolve, level, A, Tensor(), matrices, left);
  // Lanes too gain from factoring an expanded A only once.
  if (!sharing || !saves_enough(*sharing) ||
      (lanes_win(*sharing) && !(sharing->by_strides && is_expanded(A)))) {
    return std::nullopt;
  }
  // The op factors a broadcast A once, and lu_solve then folds with no copy.
  if (!sharing->formulas_would_copy && !isTensorSubclassLike(A) &&
      !isTensorSubclassLike(B) && !is_expanded(A)) {
    return std::nullopt;
  }
  auto [X, LU, pivots, info] = solve_shared(*sharing, A, matrices, left);
  info = repeated(info, batch_shape(A));
  check_solve(info, check_errors);
  return std::make_tuple(with_layout(vectors ? X.squeeze(-1) : X, left), info);
}

std::optional<FourTensors> fold_vmapped_solve(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors) {
  if (A.dim() < 2 || B.dim() < 2 || !may_fold(A, B.unsqueeze(-1))) {
    return std::nullopt;
  }
  const bool vectors = holds_vmapped_vectors(A, B);
  Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  while (matrices.dim() <= A.dim()) {
    matrices = matrices.unsqueeze(1);
  }
  auto sharing = find_sharing(kSolve, level, A, Tensor(), matrices, left);
  // The factors must have the shape of A, and go by its contiguity.
  if (!sharing || (vectors && !left) ||
      (sharing->by_strides && is_expanded(A))) {
    return std::nullopt;
  }
  auto [X, LU, pivots, info] = solve_shared(*sharing, A, matrices, left);
  info = repeated(info, with_sides({B.size(0)}, batch_shape(A)));
  check_solve(info, check_errors);
  return FourTensors(
      with_layout(vectors ? X.squeeze(-1) : X, left), LU, pivots, info);
}

std::optional<FourTensors> fold_vmapped_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver) {
  if (A.dim() < 2 || B.dim() < 2 || !may_fold(A, B.unsqueeze(-1))) {
    return std::nullopt;
  }
  const bool vectors = holds_vmapped_vectors(A, B);
  const Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  if (matrices.dim() != A.dim() + 1 || saves_through_hooks()) {
    return std::nullopt;
  }
  FourTensors results;
  try {
    results = at::linalg_lstsq(A.unsqueeze(0), matrices, rcond, driver);
  } catch (const c10::LinAlgError&) {
    return std::nullopt; // The message counts the vmapped copies of A.
  }
  auto& [X, residuals, rank, singular_values] = results;
  if (vectors) {
    X = X.squeeze(-1);
  }
  const auto batch = with_sides({B.size(0)}, batch_shape(A));
  if (rank.numel() > 0) {
    rank = repeated(rank, batch);
  }
  if (singular_values.numel() > 0) {
    singular_values = repeated(singular_values, batch, 1);
  }
  return results;
}

bool try_fold_solve_ex(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& info) {
  // If A is only broadcast, the op goes on to lu_solve, which folds.
  if (!may_fold(A, B) || !is_expanded(A) || may_be_differentiated(A) ||
      may_be_differentiated(B) || may_be_differentiated(X) ||
      !can_write(X, A, A.scalar_type()) || !can_write(info, A, kInt)) {
    return false;
  }
  const auto results =
      fold_solve_ex(Level::Composite, A, B, left, check_errors);
  if (results) {
    deliver(X, std::get<0>(*results));
    deliver(info, std::get<1>(*results));
  }
  return results.has_value();
}

} // namespace at::native::batched
