#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/ldl/Ldl.h>

#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/kernels/Ldl.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_ldl_factor_ex.h>
#include <ATen/ops/linalg_ldl_solve.h>
#endif

#include <vector>

namespace at::native {

DEFINE_DISPATCH(lanes_ldl_factor_stub);
DEFINE_DISPATCH(lanes_ldl_solve_stub);

namespace batched {
namespace {

const Op& kLdlFactor = declare("ldl_factor", [](Op& op) {
  op.lane_cost = {2.7, 2.5};
  op.gpu.side = 32;
});

const Op& kLdlSolve = declare("ldl_solve", [](Op& op) {
  op.passes = 0;
  op.lane_cost = {0.6, 1.0};
  op.cost_with_many_sides = {3.3, 11};
  op.gpu.side = 32;
  op.fold.least_saving = 10000;
});

bool are_ldl_pivots(const Tensor& pivots) {
  const MatrixBatch all = input(pivots, 1, batch_shape(pivots, 1));
  std::vector<double> column(all.rows);
  for (const auto index : c10::irange(all.count)) {
    for (const auto i : c10::irange(all.rows)) {
      column[i] = all.matrix<int>(index)[i * all.row_stride];
    }
    if (mark_pairs(column.data(), all.rows)) {
      return false;
    }
  }
  return true;
}

} // namespace

bool try_ldl_factor(
    const Tensor& A,
    bool hermitian,
    bool check_errors,
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& info) {
  const Problem problem = problem_of(kLdlFactor, {A}, {LD, pivots, info});
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor A_ = apart_from(A, {LD, pivots, info}, &LD);
  const IntArrayRef shape = batch_shape(A);
  if (route == Route::Lanes) {
    lanes_ldl_factor_stub(
        A.device().type(),
        input(A_, 2, shape),
        hermitian,
        output(LD, 2, shape),
        output(pivots, 1, shape),
        output(info, 0, shape));
  } else if (!spread(problem, shape, [&](Share share) {
               Tensor LD_ = share(LD), pivots_ = share(pivots, 1),
                      info_ = share(info, 0);
               at::linalg_ldl_factor_ex_out(
                   LD_, pivots_, info_, share(A_), hermitian);
             })) {
    return false;
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "torch.linalg.ldl_factor_ex", A.dim() == 2);
  }
  return true;
}

bool try_ldl_solve(
    const Tensor& LD,
    const Tensor& pivots,
    const Tensor& B,
    bool hermitian,
    const Tensor& X) {
  const auto solve = [&](const Tensor& factors,
                         const Tensor& rows,
                         const Tensor& sides,
                         Tensor& out) {
    at::linalg_ldl_solve_out(out, factors, rows, sides, hermitian);
  };
  if (try_fold_in_place(kLdlSolve, LD, pivots, B, /*left=*/true, X, solve)) {
    return true;
  }
  Problem problem = problem_of(kLdlSolve, {LD, pivots, B}, {X});
  const IntArrayRef shape = batch_shape(X);
  problem.batch = c10::multiply_integers(shape);
  problem.right_hand_sides = X.size(-1);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor LD_ = apart_from(LD, {X}), B_ = apart_from(B, {X}, &X),
               pivots_ = apart_from(pivots.to(kInt), {X});
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor X_ = share(X);
      solve(share(LD_), share(pivots_, 1), share(B_), X_);
    });
  }
  // Lanes reject pivots that no factorization makes, and the op's own kernel
  // then starts again. If X lies on an input, that has to be known before X is
  // written.
  const bool overlaps =
      may_overlap(X, LD) || may_overlap(X, B) || may_overlap(X, pivots);
  if (overlaps && !problem.on_gpu && !are_ldl_pivots(pivots_)) {
    return false;
  }
  std::atomic<bool> valid{true};
  lanes_ldl_solve_stub(
      LD.device().type(),
      input(LD_, 2, shape),
      input(pivots_, 1, shape),
      hermitian,
      input(B_, 2, shape),
      output(X, 2, shape),
      &valid);
  return valid;
}

} // namespace batched
} // namespace at::native
