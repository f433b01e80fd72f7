#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Lu.h>

#include <ATen/core/grad_mode.h>
#include <ATen/native/linalg_batched/lapack/LargeLu.h>
#include <ATen/native/linalg_batched/kernels/Lu.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_inv_ex.h>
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

bool uses_A_T(bool transposes, const Tensor& A) {
  return transposes && A.is_contiguous() && !A.is_complex();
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

// Anything unusual, errors included, is left to the structured kernel.
bool determinant_alone_takes_lanes(Op op, const Tensor& A) {
  if (!is_plain_cpu(A) || c10::impl::dispatch_mode_enabled() || A.dim() < 2 ||
      A.size(-1) != A.size(-2) ||
      (GradMode::is_enabled() && A.requires_grad()) ||
      A._fw_grad(/*level=*/0).defined()) {
    return false;
  }
  return choose_lanes(problem_of(op, {A}, {}));
}

} // namespace

bool try_lu_factor(
    const Tensor& A,
    bool pivot,
    bool check_errors,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& info) {
  Problem problem = problem_of(Op::LuFactor, {A}, {LU, pivots, info});
  problem.pivot = pivot;
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor source = apart_from(A, {LU, pivots, info}, &LU);
  if (route == Route::Lanes) {
    const IntArrayRef shape = batch_shape(A);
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
  Problem problem = problem_of(Op::Lu, {A}, {L, U, P});
  problem.pivot = pivot;
  if (choose_route(problem) != Route::Lanes) {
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
  Problem problem = problem_of(Op::LuSolve, {LU, pivots, B}, {X});
  const IntArrayRef shape = batch_shape(X);
  problem.batch = c10::multiply_integers(shape);
  problem.right_hand_sides = X.size(left ? -1 : -2);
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
        valid);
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
  Problem problem = problem_of(Op::Solve, {A, B}, {X, LU, pivots, info});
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
  const Problem problem = problem_of(Op::Inv, {A}, {X, info});
  if (choose_route(problem) == Route::Lanes) {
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
  // The op's own kernel fills X with the identity before it reads A.
  if (!problem.obstacle && may_overlap(A, X)) {
    Tensor X_ = X, info_ = info;
    at::linalg_inv_ex_out(X_, info_, A.clone(), check_errors);
    return true;
  }
  return false;
}

bool try_det(
    bool transposes,
    const Tensor& A,
    const Tensor& det,
    const Tensor& LU,
    const Tensor& pivots) {
  if (choose_route(problem_of(Op::Det, {A}, {det, LU, pivots})) !=
      Route::Lanes) {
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
  if (choose_route(problem_of(
          Op::Slogdet, {A}, {sign, logabsdet, LU, pivots})) != Route::Lanes) {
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
  if (!determinant_alone_takes_lanes(Op::Det, A)) {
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
  if (!determinant_alone_takes_lanes(Op::Slogdet, A)) {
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
