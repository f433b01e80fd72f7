// Replaces the host's forward-mode formulas that the series mends. The host
// runs on the primals, and so makes no tangent. The overlay's formula then
// does.
#pragma once

#include "Rules.h"

#include <torch/csrc/autograd/solver_tangents.h>

namespace aten_overlay::tangents {

namespace formulas = torch::autograd::solver_tangents;
using Arg = const Tensor&;

inline Tensor primal(Arg x) {
  return has_tangent(x) ? x._fw_primal(/*level=*/0) : x;
}

template <typename Other>
Other primal(const Other& x) {
  return x;
}

inline Tensor tangent(Arg x) {
  return has_tangent(x)
      ? x._fw_grad(/*level=*/0)
      : at::_efficientzerotensor_symint(x.sym_sizes(), x.options());
}

inline void set_tangent(Arg result, Arg value) {
  result._set_fw_grad(value, /*level=*/0, /*is_inplace_op=*/false);
}

// The node has saved tensors without their tangents, which forward mode over a
// backward pass needs.
template <typename Rule, typename... Values>
void save_again(Arg result, const Values&... values) {
  if constexpr (knows_node<Rule>) {
    if (auto* node =
            dynamic_cast<typename Rule::Host*>(result.grad_fn().get())) {
      save_in<Rule>(*node, values...);
    }
  }
}

// Each op's function takes its results and its arguments, and gives the results
// their tangents.

inline void solve(
    const std::tuple<Tensor, Tensor, Tensor, Tensor>& results,
    Arg A,
    Arg B,
    bool left,
    bool) {
  const auto& [X, LU, pivots, info] = results;
  const bool transposed = uses_A_T(solve_transposes, A);
  set_tangent(
      X,
      formulas::solve(
          {primal(A), LU, pivots, transposed},
          X,
          tangent(A),
          tangent(B),
          left));
  save_again<SolveRule>(X, A, left, LU, pivots, X);
}

inline void det(const std::tuple<Tensor, Tensor, Tensor>& results, Arg A) {
  const auto& [det, LU, pivots] = results;
  set_tangent(
      det,
      torch::autograd::cofactors::tangent(
          tangent(A), primal(A), det, LU, pivots, uses_A_T(det_transposes, A)));
  save_again<DetRule>(det, A, LU, pivots, det);
}

inline void slogdet(
    const std::tuple<Tensor, Tensor, Tensor, Tensor>& results,
    Arg A) {
  const auto& [sign, log, LU, pivots] = results;
  const bool transposed = uses_A_T(slogdet_transposes, A);
  const auto [of_sign, of_log] =
      formulas::slogdet({primal(A), LU, pivots, transposed}, sign, tangent(A));
  set_tangent(sign, of_sign);
  set_tangent(log, of_log);
  save_again<SlogdetRule>(log, A, LU, pivots, sign);
}

inline void
lu_solve(Arg X, Arg LU, Arg pivots, Arg B, bool left, bool adjoint) {
  set_tangent(
      X,
      formulas::lu_solve(
          X, primal(LU), pivots, tangent(LU), tangent(B), left, adjoint));
  save_again<LuSolveRule>(X, LU, adjoint, left, pivots, X);
}

inline void triangular_solve(
    const std::tuple<Tensor, Tensor>& results,
    Arg B,
    Arg A,
    bool upper,
    bool transpose,
    bool unit) {
  const auto& [X, copy] = results;
  set_tangent(
      X,
      formulas::triangular_solve(
          X, primal(A), tangent(A), tangent(B), upper, transpose, unit));
  set_tangent(copy, tangent(A).expand_as(copy));
  save_again<TriangularSolveRule>(X, A, B, transpose, unit, upper, X);
}

inline void cholesky_inverse(Arg X, Arg F, bool upper) {
  set_tangent(X, formulas::cholesky_inverse(primal(F), tangent(F), X, upper));
  save_again<CholeskyInverseRule>(X, F, upper, X);
}

inline void householder_product(Arg Q, Arg H, Arg tau) {
  set_tangent(
      Q,
      torch::autograd::compact_wy::jvp(
          tangent(H), tangent(tau), primal(H), primal(tau)));
  save_again<HouseholderProductRule>(Q, H, tau, Q);
}

} // namespace aten_overlay::tangents
