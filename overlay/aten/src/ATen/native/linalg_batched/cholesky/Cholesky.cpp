#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/cholesky/Cholesky.h>

#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/kernels/Cholesky.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>
#include <ATen/native/linalg_batched/routing/FactorTiling.h>
#include <ATen/native/linalg_batched/routing/Rescue.h>
#include <ATen/native/linalg_batched/routing/SolveTiling.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/cholesky_inverse.h>
#include <ATen/ops/cholesky_solve.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_cholesky_stub);
DEFINE_DISPATCH(lanes_cholesky_solve_stub);
DEFINE_DISPATCH(lanes_cholesky_inverse_stub);

namespace batched {
namespace {

const Op& kCholesky = declare("cholesky", [](Op& op) {
  op.lane_cost = {1.1, 1.3};
  op.gpu.side = 32;
});

const Op& kCholeskySolve = declare("cholesky_solve", [](Op& op) {
  op.passes = 0;
  op.lane_cost = {0.7, 0.9};
  op.cost_with_many_sides = {1.2, 2.2};
  op.gpu.side = 32;
});

const Op& kCholeskyInverse = declare("cholesky_inverse", [](Op& op) {
  op.lane_cost = {0.9, 1.3};
  op.gpu.side = 32;
});

} // namespace

// Upper triangles are transposed on the way in and out. If A = U^H U, then
// A^T = L L^H for L = U^T.

bool try_cholesky(
    const Tensor& A,
    bool upper,
    bool check_errors,
    const Tensor& L,
    const Tensor& info) {
  Problem problem = problem_of(kCholesky, {A}, {L, info});
  problem.tiling = factor_tiling(problem);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor A_ = apart_from(A, {L, info});
  const IntArrayRef shape = batch_shape(A);
  const auto call_own_kernel =
      [&](const Tensor& matrices, Tensor L_, Tensor info_) {
        at::linalg_cholesky_ex_out(L_, info_, matrices, upper);
      };
  if (route != Route::Lapack) {
    const MatrixBatch matrices = input(A_, 2, shape).transposed(upper),
                      factors = output(L, 2, shape).transposed(upper),
                      statuses = output(info, 0, shape);
    if (route == Route::Tiled) {
      tiled_cholesky_stub(kCPU, matrices, factors, statuses, kInfiniteDiagonal);
    } else {
      lanes_cholesky_stub(
          A_.device().type(),
          matrices,
          factors,
          statuses,
          /*marks_infinite=*/!problem.on_gpu);
    }
    rescue(
        problem,
        info,
        [](int64_t, int status) { return status == kInfiniteDiagonal; },
        [&](const auto& pick) {
          call_own_kernel(pick(A_), pick(L), pick(info));
        });
  } else if (!spread(problem, shape, [&](Share share) {
               call_own_kernel(share(A_), share(L), share(info, 0));
             })) {
    return false;
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.cholesky_ex", A.dim() == 2);
  }
  return true;
}

std::optional<Tensor>
fold_cholesky_solve(Level level, const Tensor& B, const Tensor& A, bool upper) {
  const auto call = try_fold(kCholeskySolve, level, A, Tensor(), B);
  if (!call) {
    return std::nullopt;
  }
  return with_layout(call->unfold(at::cholesky_solve(call->B, call->A, upper)));
}

std::optional<Tensor>
try_cholesky_solve(const Tensor& B, const Tensor& A, bool upper) {
  if (auto X = fold_cholesky_solve(Level::Kernel, B, A, upper)) {
    return X;
  }
  // This op has one kernel for all backends and layouts.
  const auto shape =
      is_eager(A) && is_eager(B) && is_system(A, B, /*left=*/true)
      ? common_batch(batch_shape(A), batch_shape(B))
      : std::nullopt;
  if (!shape) {
    return std::nullopt;
  }
  Problem problem = problem_of(kCholeskySolve, {A, B}, {});
  problem.batch = c10::multiply_integers(*shape);
  set_right_hand_sides(problem, B.size(-1));
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return std::nullopt;
  }
  const Tensor X =
      empty_beside(
          B, with_sides(*shape, {B.size(-1), B.size(-2)}), B.scalar_type())
          .transpose_(-2, -1);
  if (route == Route::Lanes) {
    lanes_cholesky_solve_stub(
        A.device().type(),
        input(A, 2, *shape),
        upper,
        input(B, 2, *shape),
        output(X, 2, *shape));
  } else if (route == Route::Tiled) {
    const auto step = [&](bool adjoint) {
      return Substitution{
          upper ? Triangle::Upper : Triangle::Lower,
          Diagonal::Stored,
          adjoint,
          adjoint};
    };
    tiled_solve_stub(
        kCPU,
        TiledSolve{
            input(A, 2, *shape),
            input(B, 2, *shape),
            output(X, 2, *shape),
            {step(upper), step(!upper)}});
  } else if (!spread(problem, *shape, [&](Share share) {
               share(X).copy_(at::cholesky_solve(share(B), share(A), upper));
             })) {
    return std::nullopt;
  }
  return X;
}

bool try_cholesky_inverse(const Tensor& A, bool upper, const Tensor& X) {
  if (!is_system(A, A, /*left=*/true) ||
      !can_hold(X, A.sizes(), A.scalar_type())) {
    return false;
  }
  Problem problem = problem_of(kCholeskyInverse, {A}, {X});
  problem.tiling = factor_tiling(problem);
  if (may_overlap(A, X) && peek_route(problem) == Route::Lapack) {
    problem.obstacle = "the output lies on the input";
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  shape_output(X, A.sizes());
  const IntArrayRef shape = batch_shape(A);
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor X_ = share(X);
      at::cholesky_inverse_out(X_, share(A), upper);
    });
  }
  const Tensor A_ = apart_from(A, {X}, &X),
               info = number_for_each_matrix(A, kInt);
  const MatrixBatch factors = input(A_, 2, shape).transposed(upper),
                    inverses = output(X, 2, shape).transposed(upper),
                    statuses = output(info, 0, shape);
  if (route == Route::Tiled) {
    tiled_cholesky_inverse_stub(kCPU, factors, inverses, statuses);
  } else {
    lanes_cholesky_inverse_stub(
        A_.device().type(), factors, inverses, statuses);
  }
  // cuSOLVER's route neither waits for the device nor reports a zero pivot.
  if (!problem.on_gpu) {
    at::_linalg_check_errors(info, "cholesky_inverse", A.dim() == 2);
  }
  return true;
}

} // namespace batched
} // namespace at::native
