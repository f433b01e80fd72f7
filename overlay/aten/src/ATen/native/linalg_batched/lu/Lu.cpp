#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lu/Lu.h>

#include <ATen/core/grad_mode.h>
#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>
#include <ATen/native/linalg_batched/lapack/LargeLu.h>
#include <ATen/native/linalg_batched/routing/FactorTiling.h>
#include <ATen/native/linalg_batched/routing/SolveTiling.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_lu_factor_ex.h>
#include <ATen/ops/linalg_lu_solve.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_lu_factor_stub);
DEFINE_DISPATCH(lanes_lu_stub);
DEFINE_DISPATCH(lanes_lu_solve_stub);
DEFINE_DISPATCH(lanes_solve_stub);
DEFINE_DISPATCH(lanes_inv_stub);
DEFINE_DISPATCH(lanes_det_stub);
DEFINE_DISPATCH(lanes_slogdet_stub);

namespace batched {
namespace {

// LU and its solves amplify the routes' different rounding by the condition
// number. In float32 a small vmap would then differ visibly from a loop. So a
// few matrices take the same route as one, although lanes would be faster.
int64_t fewest_systems(const Problem& problem) {
  return problem.dtype == kFloat ? 8 : 1;
}

void describe_lu_op(Op& op, LaneCost cost, Fallback fallback) {
  op.lane_cost = cost;
  op.fallback = fallback;
  op.gpu.side = 32;
}

// For the ops that do little but factor, which cuBLAS does well at these sides.
void yield_large_gpu_batches(Op& op, int64_t batch) {
  op.gpu.side_of_large_batches = 26;
  op.gpu.large_batch = batch;
}

// lu has the cost of lu_factor, so that the two agree bit for bit.
constexpr LaneCost kFactorCost{2.7, 3.8, /*fewest=*/2};
// The own kernels of the determinants have a large fixed cost, so lanes start
// far ahead of them, and lose that lead faster.
constexpr LaneCost kDeterminantCost{0.35, 1.1, /*fewest=*/1, /*growth=*/2};

const Op& kLuFactor = declare("lu_factor", [](Op& op) {
  describe_lu_op(op, kFactorCost, Fallback::Lapack);
  yield_large_gpu_batches(op, 2048);
  op.least_batch = fewest_systems;
});

const Op& kLuSolve = declare("lu_solve", [](Op& op) {
  describe_lu_op(op, {4.1, 3.3, /*fewest=*/3}, Fallback::Lapack);
  op.passes = 0;
  op.least_batch = fewest_systems;
  // With 1,024 systems, folding runs at under half the speed of lanes.
  op.fold.least_saving = 20000;
});

// The own kernels of the other ops are made of calls to lu_factor and lu_solve,
// and reach the tiled kernels through those.

const Op& kLu = declare("lu", [](Op& op) {
  describe_lu_op(op, kFactorCost, Fallback::OwnKernel);
  yield_large_gpu_batches(op, 2048);
  op.least_batch = fewest_systems;
});

const Op& kInv = declare("inv", [](Op& op) {
  describe_lu_op(op, {1.0, 2.1}, Fallback::OwnKernel);
});

const Op& kDet = declare("det", [](Op& op) {
  describe_lu_op(op, kDeterminantCost, Fallback::OwnKernel);
  yield_large_gpu_batches(op, 4096);
});

const Op& kSlogdet = declare("slogdet", [](Op& op) {
  describe_lu_op(op, kDeterminantCost, Fallback::OwnKernel);
  yield_large_gpu_batches(op, 4096);
});

// Describes a call that factors its first input with pivoting.
Problem factoring(const Op& op, Operands inputs, Operands outputs) {
  Problem problem = problem_of(op, inputs, outputs);
  problem.tiling = factor_tiling(problem);
  return problem;
}

Factors factors_output(const Tensor& LU, const Tensor& pivots) {
  return {output(LU, 2, batch_shape(LU)), output(pivots, 1, batch_shape(LU))};
}

// Note [Solving from the right]
// X A = B is solved as A^H X^H = B^H. Callers and the meta kernels expect what
// that leaves behind: conj(X) in memory, under a tensor with the conjugate bit.
void set_conjugate_bit(const Tensor& X, bool left) {
  if (!left && X.is_complex()) {
    X._set_conj(true);
  }
}

// The kernels transpose but do not conjugate A: A^H x = b is A^T conj(x) =
// conj(b). See also Note [Solving from the right].
RightHandSides right_hand_sides(
    const Tensor& B,
    const Tensor& X,
    int rank,
    bool left,
    bool adjoint) {
  const IntArrayRef shape = batch_shape(X, rank);
  return {
      input(B, rank, shape).transposed(!left),
      output(X, rank, shape).transposed(!left),
      /*transpose_A=*/adjoint == left,
      /*conjugate_B=*/adjoint,
      /*conjugate_X=*/adjoint == left};
}

// Returns false if a pivot is out of range.
bool solve_in_tiles(
    const MatrixBatch& LU,
    const MatrixBatch& pivots,
    const RightHandSides& sides) {
  for (const auto index : c10::irange(pivots.count)) {
    const int32_t* const rows = pivots.matrix<int32_t>(index);
    for (const auto k : c10::irange(LU.rows)) {
      const int32_t row = rows[k * pivots.row_stride];
      if (row < 1 || row > LU.rows) {
        return false;
      }
    }
  }
  const bool transpose = sides.transpose_A;
  const Substitution lower{Triangle::Lower, Diagonal::Unit, transpose},
      upper{Triangle::Upper, Diagonal::Stored, transpose};
  tiled_solve_stub(
      kCPU,
      TiledSolve{
          LU,
          sides.B,
          sides.X,
          {transpose ? upper : lower, transpose ? lower : upper},
          sides.conjugate_B,
          sides.conjugate_X,
          &pivots});
  return true;
}

// Anything unusual, errors included, is left to the structured kernel.
bool determinant_alone_takes_lanes(const Op& op, const Tensor& A) {
  if (!is_plain_cpu(A) || c10::impl::dispatch_mode_enabled() || A.dim() < 2 ||
      A.size(-1) != A.size(-2) ||
      (GradMode::is_enabled() && A.requires_grad()) ||
      A._fw_grad(/*level=*/0).defined()) {
    return false;
  }
  return choose_lanes(factoring(op, {A}, {}));
}

// Factors an expanded A once. This call is reached when each copy of A has a
// derivative, so the factors are still repeated for every copy.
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
  const auto call = try_fold(kSolve, Level::Kernel, A, {}, matrices, left);
  if (!call) {
    return false;
  }
  // An expanded A is not contiguous, so its derivative expects no transpose.
  const auto [one_LU, one_pivots, one_info] = at::linalg_lu_factor_ex(call->A);
  info.copy_(one_info);
  if (check_errors) {
    at::_linalg_check_errors(info, "torch.linalg.solve_ex", info.dim() == 0);
  }
  const Tensor solution =
      call->unfold(at::linalg_lu_solve(one_LU, one_pivots, call->B, left));
  X._set_conj(solution.is_conj());
  X.copy_(vectors ? solution.squeeze(-1) : solution);
  LU.copy_(one_LU);
  pivots.copy_(one_pivots);
  return true;
}

} // namespace

const Op& kSolve = declare("solve", [](Op& op) {
  describe_lu_op(op, {1.8, 3.7}, Fallback::OwnKernel);
  op.least_batch = fewest_systems;
  op.fold.least_saving = kLuSolve.fold.least_saving;
  op.fold.rival = &kLuSolve;
});

bool try_lu_factor(
    const Tensor& A,
    bool pivot,
    bool check_errors,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  Problem problem = factoring(kLuFactor, {A}, {LU, pivots, info});
  if (!pivot) {
    problem.tiling = Tiling::Unable;
    problem.without_lanes = Route::Blocked;
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor source = apart_from(A, {LU, pivots, info}, &LU);
  const IntArrayRef shape = batch_shape(A);
  if (route == Route::Tiled) {
    tiled_lu_stub(
        kCPU,
        input(source, 2, shape),
        output(LU, 2, shape),
        output(pivots, 1, shape),
        output(info, 0, shape));
  } else if (route == Route::Lanes) {
    lanes_lu_factor_stub(
        source.device().type(),
        input(source, 2, shape),
        pivot,
        factors_output(LU, pivots),
        output(info, 0, shape));
  } else if (route == Route::Lapack) {
    lu_factor_lapack(source, LU, pivots, info);
  } else {
    lu_factor_blocked(source, LU, pivots, info);
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "torch.linalg.lu_factor_ex", A.dim() == 2);
  }
  return true;
}

bool try_lu(
    const Tensor& A,
    bool pivot,
    const Tensor& P,
    const Tensor& L,
    const Tensor& U) {
  if (choose_route(factoring(kLu, {A}, {L, U, P})) != Route::Lanes) {
    return false;
  }
  const Tensor source = apart_from(A, {P, L, U});
  const IntArrayRef shape = batch_shape(A);
  const auto permutation =
      pivot ? std::optional(output(P, 2, shape)) : std::nullopt;
  lanes_lu_stub(
      source.device().type(),
      input(source, 2, shape),
      permutation ? &*permutation : nullptr,
      output(L, 2, shape),
      output(U, 2, shape));
  return true;
}

bool try_lu_solve(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint,
    const Tensor& X) {
  const auto solve_folded = [&](const Tensor& A,
                                const Tensor& swaps,
                                const Tensor& sides,
                                Tensor& out) {
    at::linalg_lu_solve_out(out, A, swaps, sides, left, adjoint);
  };
  if (try_fold_in_place(kLuSolve, LU, pivots, B, left, X, solve_folded)) {
    return true;
  }
  Problem problem = problem_of(kLuSolve, {LU, pivots, B}, {X});
  const IntArrayRef shape = batch_shape(X);
  problem.batch = c10::multiply_integers(shape);
  set_right_hand_sides(problem, X.size(left ? -1 : -2));
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor LU_ = apart_from(LU, {X}), pivots_ = apart_from(pivots, {X}),
               B_ = apart_from(B, {X}, &X);
  std::atomic<bool> valid{true};
  if (route == Route::Lanes) {
    lanes_lu_solve_stub(
        LU_.device().type(),
        input(LU_, 2, shape),
        input(pivots_, 1, shape),
        right_hand_sides(B_, X, 2, left, adjoint),
        &valid);
  } else if (route == Route::Tiled) {
    valid = solve_in_tiles(
        input(LU_, 2, shape),
        input(pivots_, 1, shape),
        right_hand_sides(B_, X, 2, left, adjoint));
  } else {
    // See Note [Solving from the right].
    if (!coincide(X, B_)) {
      X.copy_(left ? B_ : B_.conj());
    } else if (!left) {
      X.conj_physical_();
    }
    valid = lu_solve_lapack(LU_, pivots_, adjoint == left, left ? X : X.mT());
  }
  // If the pivots are not valid, the op's own kernel says why.
  if (valid) {
    set_conjugate_bit(X, left);
  }
  return valid;
}

std::optional<Tensor> fold_lu_solve(
    Level level,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    bool left,
    bool adjoint) {
  const auto call = try_fold(kLuSolve, level, LU, pivots, B, left);
  if (!call) {
    return std::nullopt;
  }
  const Tensor X =
      at::linalg_lu_solve(call->A, call->pivots, call->B, left, adjoint);
  return with_layout(call->unfold(X), left);
}

bool try_solve(
    bool transposes,
    const Tensor& A,
    const Tensor& B,
    bool left,
    bool check_errors,
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  if (try_factor_once(A, B, left, check_errors, X, LU, pivots, info)) {
    return true;
  }
  Problem problem = factoring(kSolve, {A, B}, {X, LU, pivots, info});
  // The meta function has decided whether B holds vectors.
  const int rank = X.dim() < A.dim() ? 1 : 2;
  problem.right_hand_sides = rank == 1 ? 1 : X.size(left ? -1 : -2);
  if (!problem.obstacle &&
      c10::multiply_integers(batch_shape(X, rank)) != problem.batch) {
    problem.obstacle =
        "A is broadcast, so it is factored once and goes on to lu_solve";
  }
  if (choose_route(problem) != Route::Lanes) {
    return false;
  }
  const Tensor A_ = apart_from(A, {X, LU, pivots, info}, &LU),
               B_ = apart_from(B, {X, LU, pivots, info}, &X);
  const IntArrayRef shape = batch_shape(A);
  const bool use_A_T = uses_A_T(transposes, A);
  lanes_solve_stub(
      A_.device().type(),
      input(A_, 2, shape).transposed(use_A_T),
      right_hand_sides(B_, X, rank, left, /*adjoint=*/use_A_T),
      factors_output(LU, pivots),
      output(info, 0, shape));
  set_conjugate_bit(X, left);
  if (check_errors) {
    at::_linalg_check_errors(info, "torch.linalg.solve_ex", A.dim() == 2);
  }
  return true;
}

bool try_inv(
    bool transposes,
    const Tensor& A,
    bool check_errors,
    const Tensor& X,
    const Tensor& info) {
  if (choose_route(factoring(kInv, {A}, {X, info})) != Route::Lanes) {
    return false;
  }
  const Tensor source = apart_from(A, {X, info}, &X);
  const IntArrayRef shape = batch_shape(A);
  lanes_inv_stub(
      source.device().type(),
      input(source, 2, shape),
      output(X, 2, shape),
      output(info, 0, shape),
      uses_A_T(transposes, A));
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.inv_ex", A.dim() == 2);
  }
  return true;
}

bool try_det(
    bool transposes,
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots) {
  if (choose_route(factoring(kDet, {A}, {det, LU, pivots})) != Route::Lanes) {
    return false;
  }
  const Tensor source = apart_from(A, {det, LU, pivots}, &LU);
  const IntArrayRef shape = batch_shape(A);
  lanes_det_stub(
      source.device().type(),
      input(source, 2, shape).transposed(uses_A_T(transposes, A)),
      output(det, 0, shape),
      factors_output(LU, pivots));
  return true;
}

bool try_slogdet(
    bool transposes,
    const Tensor& A,
    const Tensor& sign,
    const Tensor& logabsdet,
    const Tensor& LU,
    const Tensor& pivots) {
  if (choose_route(factoring(kSlogdet, {A}, {sign, logabsdet, LU, pivots})) !=
      Route::Lanes) {
    return false;
  }
  const Tensor source = apart_from(A, {sign, logabsdet, LU, pivots}, &LU);
  const IntArrayRef shape = batch_shape(A);
  lanes_slogdet_stub(
      source.device().type(),
      input(source, 2, shape).transposed(uses_A_T(transposes, A)),
      output(sign, 0, shape),
      output(logabsdet, 0, shape),
      factors_output(LU, pivots));
  return true;
}

std::optional<Tensor> try_det_alone(bool transposes, const Tensor& A) {
  if (!determinant_alone_takes_lanes(kDet, A)) {
    return std::nullopt;
  }
  const IntArrayRef shape = batch_shape(A);
  Tensor det = number_for_each_matrix(A, A.scalar_type());
  lanes_det_stub(
      A.device().type(),
      input(A, 2, shape).transposed(uses_A_T(transposes, A)),
      output(det, 0, shape),
      std::nullopt);
  return det;
}

std::optional<std::tuple<Tensor, Tensor>> try_slogdet_alone(
    bool transposes,
    const Tensor& A) {
  if (!determinant_alone_takes_lanes(kSlogdet, A)) {
    return std::nullopt;
  }
  const IntArrayRef shape = batch_shape(A);
  Tensor sign = number_for_each_matrix(A, A.scalar_type());
  Tensor logabsdet =
      number_for_each_matrix(A, toRealValueType(A.scalar_type()));
  lanes_slogdet_stub(
      A.device().type(),
      input(A, 2, shape).transposed(uses_A_T(transposes, A)),
      output(sign, 0, shape),
      output(logabsdet, 0, shape),
      std::nullopt);
  return std::make_tuple(std::move(sign), std::move(logabsdet));
}

} // namespace batched
} // namespace at::native
