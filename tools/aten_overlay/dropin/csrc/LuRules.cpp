// The derivatives of the LU family.
#include "Rule.h"

#include <ATen/native/Cofactors.h>
#include <ATen/native/linalg_batched/lu/Lu.h>
#include <ATen/native/linalg_batched/lu/LuGradients.h>
#include <torch/csrc/autograd/solver_tangents.h>

namespace aten_overlay::rules {
namespace {

using batched::uses_A_T;

struct Solve : OwnNode<_ops::_linalg_solve_ex, 2> {
  static constexpr const char* kNode = "LinalgSolveExBackward0";
  static Saved save(Results r, Arg A, Arg, bool left, bool) {
    return {{A, r[1], r[2], r[0]}, {uses_A_T(solve_transposes, A), left}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, LU, pivots, X] = p.tensors<4>();
    return listed(
        batched::solve_backward(
            p.grads[0], X, A, LU, pivots, p.flag(0), p.flag(1), p.wanted()));
  }
  static variable_list tangents(Results r, Arg A, Arg B, bool left, bool) {
    return {torch::autograd::solver_tangents::solve(
        {primal(A), r[1], r[2], uses_A_T(solve_transposes, A)},
        r[0],
        tangent(A),
        tangent(B),
        left)};
  }
};
DECLARE_RULE(Solve);

struct Inv : OwnNode<_ops::linalg_inv_ex> {
  static constexpr const char* kNode = "LinalgInvExBackward0";
  static Saved save(Results r, Arg, bool) {
    return {{r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::inv_backward(p.grads[0], p.saved[0])};
  }
};
DECLARE_RULE(Inv);

struct Det : OwnNode<_ops::_linalg_det> {
  static constexpr const char* kNode = "LinalgDetBackward0";
  static Saved save(Results r, Arg A) {
    return {{A, r[1], r[2], r[0]}, {uses_A_T(det_transposes, A)}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, LU, pivots, det] = p.tensors<4>();
    return {batched::det_backward(p.grads[0], det, A, LU, pivots, p.flag(0))};
  }
  static variable_list tangents(Results r, Arg A) {
    return {at::native::cofactors::tangent(
        tangent(A), primal(A), r[0], r[1], r[2], uses_A_T(det_transposes, A))};
  }
};
DECLARE_RULE(Det);

struct Slogdet : OwnNode<_ops::_linalg_slogdet, 1, 2> {
  static constexpr const char* kNode = "LinalgSlogdetBackward0";
  static Saved save(Results r, Arg A) {
    return {{A, r[2], r[3], r[0]}, {uses_A_T(slogdet_transposes, A)}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, LU, pivots, sign] = p.tensors<4>();
    return {batched::slogdet_backward(
        p.grads[0], p.grads[1], sign, A, LU, pivots, p.flag(0))};
  }
  static variable_list tangents(Results r, Arg A) {
    return listed(
        torch::autograd::solver_tangents::slogdet(
            {primal(A), r[2], r[3], uses_A_T(slogdet_transposes, A)},
            r[0],
            tangent(A)));
  }
};
DECLARE_RULE(Slogdet);

struct LuFactor : OwnNode<_ops::linalg_lu_factor_ex> {
  static constexpr const char* kNode = "LinalgLuFactorExBackward0";
  static bool takes(Arg A, bool, bool) {
    return A.dim() >= 2 && A.sym_size(-2) == A.sym_size(-1);
  }
  static Saved save(Results r, Arg, bool pivot, bool) {
    return {{r[0], r[1]}, {pivot}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::lu_factor_backward(
        p.grads[0], p.saved[0], p.saved[1], p.flag(0))};
  }
};
DECLARE_RULE(LuFactor);

struct LuSolve : HostNode<_ops::linalg_lu_solve> {
  // The host fails an assertion on a result that is lazily conjugated.
  static std::optional<Tensor>
  detour(Arg LU, Arg pivots, Arg B, bool left, bool adjoint) {
    if (left || !B.is_complex() || B.dim() < 2) {
      return std::nullopt;
    }
    return at::linalg_lu_solve(
               LU.conj_physical(), pivots, B.mT(), /*left=*/true, !adjoint)
        .mT();
  }
  static constexpr auto* fold = &batched::fold_lu_solve;
};
DECLARE_RULE(LuSolve);

} // namespace
} // namespace aten_overlay::rules
