#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/triangular/Triangular.h>

#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/kernels/Triangular.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>
#include <ATen/native/linalg_batched/routing/SolveTiling.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/triangular_solve.h>
#endif

#include <atomic>

namespace at::native {

DEFINE_DISPATCH(lanes_solve_triangular_stub);

namespace batched {
namespace {

// Lanes move a whole matrix, of which BLAS reads half. With one or two real
// right-hand sides, that is most of the time for a large one.
int64_t fewest_triangles(const Problem& problem) {
  const bool loses = problem.right_hand_sides <= 2 &&
      ((problem.dtype == kDouble && problem.rows > 32) ||
       (problem.dtype == kFloat && problem.rows > 56));
  return loses ? kNever : 1;
}

const Op& kSolveTriangular = declare("solve_triangular", [](Op& op) {
  op.passes = 0;
  op.lane_cost = {3.8, 3.6};
  op.least_batch = fewest_triangles;
  op.alias = "triangular_solve";
  op.gpu.side = 32;
});

// The op's own kernel warns once that it is deprecated. Calling it on empty
// matrices gives the user that same warning.
void warn_as_triangular_solve(const Tensor& A) {
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true) || c10::WarningUtils::get_warnAlways()) {
    const StockGuard stock;
    const Tensor nothing = A.new_empty({0, 0});
    at::triangular_solve(nothing, nothing);
  }
}

// Solves for X, and also copies A to A_copy if that is not null.
bool solve_and_copy(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular,
    const Tensor& X,
    const Tensor* A_copy) {
  const auto shape = is_system(A, B, left)
      ? common_batch(batch_shape(A), batch_shape(B))
      : std::nullopt;
  if (!shape) {
    return false;
  }
  const DimVector sizes = with_sides(*shape, {B.size(-2), B.size(-1)});
  if (!can_hold(X, sizes, A.scalar_type())) {
    return false;
  }
  // This op sees lazy conjugates, and derivatives often pass A as one.
  const Tensor A_plain = A.is_conj() ? A.conj() : A,
               B_plain = B.is_conj() ? B.resolve_conj() : B;
  Problem problem = problem_of(kSolveTriangular, {A_plain, B_plain}, {X});
  problem.batch = c10::multiply_integers(*shape);
  set_right_hand_sides(problem, B.size(left ? -1 : -2));
  // BLAS is as fast on one short column, which is mostly a chain of divisions.
  if (problem.right_hand_sides == 1 && problem.rows < 56) {
    problem.tiling = std::min(problem.tiling, Tiling::Slow);
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  // The op's own kernel makes X row-major where that saves it a copy of A.
  if (X.numel() == 0 && A.is_conj() &&
      A.expand(with_sides(*shape, {A.size(-2), A.size(-1)}))
          .mT()
          .is_contiguous()) {
    X.resize_(sizes);
  }
  shape_output(X, sizes);
  const Tensor A_ = apart_from(A_plain, {X}), B_ = apart_from(B_plain, {X}, &X);
  if (route == Route::Lapack) {
    return spread(problem, *shape, [&](Share share) {
      Tensor X_ = share(X);
      at::linalg_solve_triangular_out(
          X_,
          share(A.is_conj() ? A_.conj() : A_),
          share(B_),
          upper,
          left,
          unitriangular);
      if (A_copy) {
        share(*A_copy).copy_(share(A_));
      }
    });
  }
  // X A = B is A^T X^T = B^T.
  const MatrixBatch T = input(A_, 2, *shape).transposed(!left),
                    sides = input(B_, 2, *shape).transposed(!left),
                    solution = output(X, 2, *shape).transposed(!left);
  if (route == Route::Tiled) {
    const Substitution step{
        upper == left ? Triangle::Upper : Triangle::Lower,
        unitriangular ? Diagonal::Unit : Diagonal::Stored,
        /*transpose=*/false,
        A.is_conj()};
    tiled_solve_stub(kCPU, TiledSolve{T, sides, solution, {step}});
    if (A_copy) {
      A_copy->copy_(A_);
    }
    return true;
  }
  const auto copy =
      A_copy ? std::optional(output(*A_copy, 2, *shape)) : std::nullopt;
  lanes_solve_triangular_stub(
      A_.device().type(),
      T,
      TriangleFlags{upper == left, unitriangular, A.is_conj()},
      sides,
      solution,
      copy ? &*copy : nullptr);
  return true;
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
  const auto call = try_fold(kSolveTriangular, Level::Kernel, A, {}, B);
  if (call) {
    const auto [solution, one_copy] =
        at::triangular_solve(call->B, call->A, upper, transpose, unitriangular);
    X.copy_(call->unfold(solution));
    copy_of_A.copy_(one_copy);
  }
  return call.has_value();
}

} // namespace

std::optional<Tensor> fold_solve_triangular(
    Level level,
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular) {
  const auto call = try_fold(kSolveTriangular, level, A, Tensor(), B, left);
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
  const auto call = try_fold(kSolveTriangular, level, A, Tensor(), B);
  if (!call) {
    return std::nullopt;
  }
  auto [X, copy_of_A] =
      at::triangular_solve(call->B, call->A, upper, transpose, unitriangular);
  X = call->unfold(X);
  const auto sizes = with_sides(batch_shape(X), {A.size(-2), A.size(-1)});
  return std::make_tuple(with_layout(X), with_layout(copy_of_A.expand(sizes)));
}

bool try_solve_triangular(
    const Tensor& A,
    const Tensor& B,
    bool upper,
    bool left,
    bool unitriangular,
    const Tensor& X) {
  return try_fold_solve_triangular(A, B, upper, left, unitriangular, X) ||
      solve_and_copy(A, B, upper, left, unitriangular, X, /*A_copy=*/nullptr);
}

bool try_triangular_solve(
    const Tensor& B,
    const Tensor& A,
    bool upper,
    bool transpose,
    bool unitriangular,
    const Tensor& X,
    const Tensor& A_copy) {
  if (try_fold_triangular_solve(
          B, A, upper, transpose, unitriangular, X, A_copy)) {
    return true;
  }
  if (find_obstacle({A, B}, {X, A_copy})) {
    return false;
  }
  const auto turn = [&](const Tensor& M) { return transpose ? M.mT() : M; };
  const Tensor copy = turn(A_copy);
  if (!solve_and_copy(
          turn(apart_from(A, {A_copy})),
          apart_from(B, {A_copy}),
          upper != transpose,
          /*left=*/true,
          unitriangular,
          X,
          &copy)) {
    return false;
  }
  warn_as_triangular_solve(A);
  return true;
}

} // namespace batched
} // namespace at::native
