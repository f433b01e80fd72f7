// Replaces the host's forward-mode formulas that the series mends.
#pragma once

#include "Rules.h"

#include <ATen/native/Cofactors.h>
#include <torch/csrc/autograd/solver_tangents.h>

namespace aten_overlay {

inline bool has_tangent(const Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(/*level=*/0).defined();
}

inline bool has_tangent(const std::optional<Tensor>& tensor) {
  return tensor && has_tangent(*tensor);
}

template <typename Other>
bool has_tangent(const Other&) {
  return false;
}

// Each function takes an op's results and arguments, and returns the tangents
// of the differentiable results.
namespace tangents {

namespace formulas = torch::autograd::solver_tangents;
using rules::Arg, rules::Results, rules::uses_A_T;

inline Tensor primal(Arg x) {
  return has_tangent(x) ? x._fw_primal(/*level=*/0) : x;
}

inline Tensor tangent(Arg x) {
  return has_tangent(x)
      ? x._fw_grad(/*level=*/0)
      : at::_efficientzerotensor_symint(x.sym_sizes(), x.options());
}

inline variable_list solve(Results r, Arg A, Arg B, bool left, bool) {
  return {formulas::solve(
      {primal(A), r[1], r[2], uses_A_T(solve_transposes, A)},
      r[0],
      tangent(A),
      tangent(B),
      left)};
}

inline variable_list det(Results r, Arg A) {
  return {at::native::cofactors::tangent(
      tangent(A), primal(A), r[0], r[1], r[2], uses_A_T(det_transposes, A))};
}

inline variable_list slogdet(Results r, Arg A) {
  return rules::listed(
      formulas::slogdet(
          {primal(A), r[2], r[3], uses_A_T(slogdet_transposes, A)},
          r[0],
          tangent(A)));
}

inline variable_list householder_product(Results, Arg H, Arg tau) {
  return {torch::autograd::compact_wy::jvp(
      tangent(H), tangent(tau), primal(H), primal(tau))};
}

inline variable_list matrix_exp(Results, Arg A) {
  return {rules::batched::matrix_exp_differential(
      primal(A), tangent(A), /*adjoint=*/false)};
}

} // namespace tangents

// These ops keep the host's formulas. Each function takes an op's arguments, of
// which one has a tangent. If the host would get that wrong, it computes the op
// through another.
namespace detours {

using rules::Arg;

// The host fails an assertion on a result that is lazily conjugated.
inline std::optional<Tensor>
lu_solve(Arg LU, Arg pivots, Arg B, bool left, bool adjoint) {
  if (left || !B.is_complex() || B.dim() < 2) {
    return std::nullopt;
  }
  return at::linalg_lu_solve(
             LU.conj_physical(), pivots, B.mT(), /*left=*/true, !adjoint)
      .mT();
}

// The host ignores `transpose`, reads both triangles, and cannot broadcast A.
inline std::optional<std::tuple<Tensor, Tensor>>
triangular_solve(Arg B, Arg A, bool upper, bool transpose, bool unit) {
  if (A.dim() < 2) {
    return std::nullopt;
  }
  const Tensor X = at::linalg_solve_triangular(
      transpose ? A.mT() : A, B, upper != transpose, /*left=*/true, unit);
  c10::SymDimVector sizes(X.sym_sizes());
  sizes.back() = A.sym_size(-1);
  return std::tuple(
      X, A.expand_symint(sizes).mT().clone(at::MemoryFormat::Contiguous).mT());
}

// The host multiplies in the wrong order.
inline std::optional<Tensor> cholesky_inverse(Arg F, bool upper) {
  if (F.dim() < 2) {
    return std::nullopt;
  }
  return F.new_ones_symint({F.sym_size(-1)})
      .diag_embed()
      .cholesky_solve(F, upper);
}

} // namespace detours
} // namespace aten_overlay
