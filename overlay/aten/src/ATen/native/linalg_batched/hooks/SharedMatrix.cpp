#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/SharedMatrix.h>

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/linalg_batched/folding/FoldedBatch.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/linalg_batched/folding/Sharing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_is_all_true.h>
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_solve_ex.h>
#include <ATen/ops/cholesky_solve.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/linalg_ldl_solve.h>
#include <ATen/ops/linalg_lstsq.h>
#include <ATen/ops/linalg_lu_factor_ex.h>
#include <ATen/ops/linalg_lu_solve.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/triangular_solve.h>
#endif

namespace at::native::batched {
namespace {

// Drops the copies that `expand` made, where they count as one matrix, and
// counts the route.
void start_fold(const Sharing& sharing, Tensor& A, Tensor& pivots) {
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

std::optional<FoldedCall> try_fold(
    Op op,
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

// For a kernel whose op can solve in place, and whose result X is laid out as
// its meta function says. solve(A, pivots, B, X) is to be that op.
template <typename Solve>
bool try_fold_in_place(
    Op op,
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
  // See Note [Solving from the right].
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

// X as an op would return it: with these strides, and not as a view.
Tensor with_strides(const Tensor& X, IntArrayRef strides) {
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

Tensor with_layout(const Tensor& X, bool column_major = true) {
  return with_strides(
      X, batched_matrix_contiguous_strides(X.sizes(), column_major));
}

// An output that goes with the matrix, repeated for each of its copies.
Tensor repeated(const Tensor& output, IntArrayRef batch, int64_t rank = 0) {
  const auto last = output.sizes().slice(output.dim() - rank);
  return output.expand(with_sides(batch, last)).clone(MemoryFormat::Contiguous);
}

bool can_write(const Tensor& out, const Tensor& A, ScalarType dtype) {
  return is_eager(out) && out.scalar_type() == dtype &&
      out.device() == A.device();
}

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

// _linalg_solve_ex on a B that holds matrices, with no copies of A. The factors
// and info are those of the distinct matrices.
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

// Whether each B, of those that are stacked along the first dimension, holds
// vectors for A.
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
  const auto sharing =
      find_sharing(Op::Solve, level, A, Tensor(), matrices, left);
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

std::optional<Tensor> fold_lu_solve(
    Level level,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint) {
  const auto call = try_fold(Op::LuSolve, level, LU, pivots, B, left);
  if (!call) {
    return std::nullopt;
  }
  const Tensor X =
      at::linalg_lu_solve(call->A, call->pivots, call->B, left, adjoint);
  return with_layout(call->unfold(X), left);
}

std::optional<Tensor> fold_solve_triangular(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular) {
  const auto call = try_fold(Op::SolveTriangular, level, A, Tensor(), B, left);
  if (!call) {
    return std::nullopt;
  }
  return with_layout(call->unfold(
      at::linalg_solve_triangular(
          call->A, call->B, upper, left, unitriangular)));
}

std::optional<std::tuple<Tensor, Tensor>> fold_triangular_solve(
    Level level,
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular) {
  const auto call = try_fold(Op::SolveTriangular, level, A, Tensor(), B);
  if (!call) {
    return std::nullopt;
  }
  auto [X, copy_of_A] =
      at::triangular_solve(call->B, call->A, upper, transpose, unitriangular);
  X = call->unfold(X);
  const auto sizes = with_sides(batch_shape(X), {A.size(-2), A.size(-1)});
  return std::make_tuple(with_layout(X), with_layout(copy_of_A.expand(sizes)));
}

std::optional<Tensor>
fold_cholesky_solve(Level level, const Tensor& B, const Tensor& A, bool upper) {
  const auto call = try_fold(Op::CholeskySolve, level, A, Tensor(), B);
  if (!call) {
    return std::nullopt;
  }
  return with_layout(call->unfold(at::cholesky_solve(call->B, call->A, upper)));
}

std::optional<FourTensors> fold_lstsq(
    Level level,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver) {
  if (!may_fold(A, B)) {
    return std::nullopt;
  }
  const bool vectors = B.sizes() == batch_shape(A, 1);
  if (vectors ? !is_expanded(A) : B.dim() != A.dim()) {
    return std::nullopt;
  }
  const Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  const auto sharing =
      find_sharing(Op::Lstsq, level, A, Tensor(), matrices, /*left=*/true);
  // LAPACK scales all the columns by their largest entry, so one that is not
  // finite would spoil the other systems.
  if (!sharing || !folding_pays(*sharing) ||
      !at::_is_all_true(B.detach().sum().isfinite()).item<bool>()) {
    return std::nullopt;
  }
  const FoldedCall call(*sharing, A, Tensor(), matrices, /*on_left=*/true);
  FourTensors results;
  try {
    results = at::linalg_lstsq(call.A, call.B, rcond, driver);
  } catch (const c10::LinAlgError&) {
    if (call.A.sizes() == A.sizes()) {
      throw;
    }
    return std::nullopt; // The message counts the copies of an expanded A.
  }
  auto& [X, residuals, rank, singular_values] = results;

  // The solution is the top of a matrix that had room for B.
  X = call.unfold(X);
  const int64_t rows = std::max(A.size(-2), A.size(-1));
  auto strides = batched_matrix_contiguous_strides(
      with_sides(sharing->batch, {rows, call.k}), /*f_contig=*/true);
  if (vectors) {
    X = X.squeeze(-1);
    strides.pop_back();
  }
  X = with_strides(X, strides);
  // Which of the others are computed depends on the driver.
  if (residuals.numel() > 0) {
    residuals = with_layout(
        call.unfold(residuals.unsqueeze(-2)).squeeze(-2),
        /*column_major=*/false);
  }
  if (rank.numel() > 0) {
    rank = repeated(rank, batch_shape(A));
  }
  if (singular_values.numel() > 0) {
    singular_values = repeated(singular_values, batch_shape(A), 1);
  }
  return results;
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
  auto sharing = find_sharing(Op::Solve, level, A, Tensor(), matrices, left);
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
  if (matrices.dim() != A.dim() + 1) {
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

bool try_factor_once(
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  if (!may_fold(A, B) || !is_expanded(A)) {
    return false;
  }
  // The meta function has decided whether B holds vectors.
  const bool vectors = X.dim() < A.dim();
  const Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  const auto call = try_fold(Op::Solve, Level::Kernel, A, {}, matrices, left);
  if (!call) {
    return false;
  }
  // An expanded A is not contiguous, so its derivative expects no transpose.
  const auto [one_LU, one_pivots, one_info] = at::linalg_lu_factor_ex(call->A);
  info.copy_(one_info);
  check_solve(info, check_errors);
  const Tensor solution =
      call->unfold(at::linalg_lu_solve(one_LU, one_pivots, call->B, left));
  X._set_conj(solution.is_conj());
  X.copy_(vectors ? solution.squeeze(-1) : solution);
  LU.copy_(one_LU);
  pivots.copy_(one_pivots);
  return true;
}

bool try_fold_lu_solve(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint,
    const Tensor& X) {
  return try_fold_in_place(
      Op::LuSolve,
      LU,
      pivots,
      B,
      left,
      X,
      [&](const Tensor& A,
          const Tensor& swaps,
          const Tensor& sides,
          Tensor& out) {
        at::linalg_lu_solve_out(out, A, swaps, sides, left, adjoint);
      });
}

bool try_fold_solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular,
    const Tensor& X) {
  if (!may_fold(A, B) || !can_write(X, A, A.scalar_type())) {
    return false;
  }
  const auto solution =
      fold_solve_triangular(Level::Kernel, A, B, upper, left, unitriangular);
  if (solution) {
    deliver(X, *solution);
  }
  return solution.has_value();
}

bool try_fold_triangular_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular,
    const Tensor& X,
    const Tensor& copy_of_A) {
  const auto call = try_fold(Op::SolveTriangular, Level::Kernel, A, {}, B);
  if (call) {
    const auto [solution, one_copy] =
        at::triangular_solve(call->B, call->A, upper, transpose, unitriangular);
    X.copy_(call->unfold(solution));
    copy_of_A.copy_(one_copy);
  }
  return call.has_value();
}

bool try_fold_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X) {
  return try_fold_in_place(
      Op::LdlSolve,
      LD,
      pivots,
      B,
      /*left=*/true,
      X,
      [&](const Tensor& A,
          const Tensor& swaps,
          const Tensor& sides,
          Tensor& out) {
        at::linalg_ldl_solve_out(out, A, swaps, sides, hermitian);
      });
}

bool try_fold_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    const Tensor& X,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values) {
  const ScalarType real = toRealValueType(A.scalar_type());
  if (!may_fold(A, B) || !can_write(X, A, A.scalar_type()) ||
      !can_write(residuals, A, real) || !can_write(rank, A, kLong) ||
      !can_write(singular_values, A, real)) {
    return false;
  }
  const auto results = fold_lstsq(Level::Kernel, A, B, rcond, driver);
  if (results) {
    deliver(X, std::get<0>(*results));
    deliver(residuals, std::get<1>(*results));
    deliver(rank, std::get<2>(*results));
    deliver(singular_values, std::get<3>(*results));
  }
  return results.has_value();
}

} // namespace at::native::batched
