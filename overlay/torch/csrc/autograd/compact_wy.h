#pragma once

#include <ATen/ATen.h>

#include <tuple>
#include <utility>

// Note [Derivatives of householder_product]
// Let V hold the k reflectors as columns, D = diag(tau), and let S be the part
// of V^H V above the diagonal. By the compact WY form, the first n columns of
// the product are
//   Q = I - V Y,  where Y = D W and (I + S D) W = V_n^H,
// and V_n is the first n rows of V. Differentiating Y = D (V_n^H - S Y) gives
//   (I + D S) dY = dD W + D (dV_n^H - dS Y),
// and the backward formula is its adjoint. Both systems are unit triangular, so
// nothing is divided by tau, and no reflector needs to have an inverse.

namespace torch::autograd::compact_wy {

using at::Tensor;

// The entries of `input` that the product reads.
inline Tensor below_diagonal(const Tensor& input, const Tensor& tau) {
  return input.narrow_symint(-1, 0, tau.sym_size(-1)).tril(-1);
}

inline Tensor
solve_unit_triangular(const Tensor& A, const Tensor& B, bool upper) {
  return at::linalg_solve_triangular(
      A, B, upper, /*left=*/true, /*unitriangular=*/true);
}

inline Tensor reflectors(const Tensor& input, const Tensor& tau) {
  // A subclass such as DTensor could not be mixed with a plain identity.
  const auto diagonal =
      input.new_ones_symint({input.sym_size(-2), tau.sym_size(-1)}, at::kBool)
          .triu()
          .tril();
  return below_diagonal(input, tau).masked_fill(diagonal, 1);
}

// V_n^H, for the V of `input` or its tangent.
inline Tensor top_adjoint(const Tensor& V, const Tensor& input) {
  return V.narrow_symint(-2, 0, input.sym_size(-1)).mH();
}

// Both formulas drop each matrix after its last use, and make V again where
// that is cheaper than holding it. The backward one thus holds four at a time.
// The solves read one triangle, so V^H V stands for S and S^H in them.

inline std::tuple<Tensor, Tensor>
backward(const Tensor& grad, const Tensor& input, const Tensor& tau) {
  if (!grad.defined() || input.sym_numel() == 0 || tau.sym_numel() == 0) {
    return {};
  }
  at::NoTF32Guard disable_tf32;
  const auto m = input.sym_size(-2), n = input.sym_size(-1);
  const auto D = tau.unsqueeze(-1);

  // Z is minus the gradient of the right-hand side of the system for dY.
  auto V = reflectors(input, tau);
  auto S = V.mH().matmul(V);
  auto Z = V.mH().matmul(grad);
  V.reset();
  Z = solve_unit_triangular(S * D.mH(), Z, /*upper=*/false);
  S = S * D.mT();
  V = top_adjoint(reflectors(input, tau), input).resolve_conj();
  auto W = solve_unit_triangular(S, V, /*upper=*/true);
  S.reset();
  V.reset();
  auto grad_tau = -at::linalg_vecdot(W, Z);

  auto Y_H = (D * W).mH().resolve_conj();
  W.reset();
  Z = D.conj() * Z;
  auto grad_S = Z.matmul(Y_H).triu(1);
  auto grad_V = grad.matmul(Y_H);
  Y_H.reset();
  Z = Z.mH().resolve_conj();
  Z = at::constant_pad_nd_symint(Z, {0, 0, 0, m - n});
  grad_V = grad_V + Z;
  Z.reset();
  grad_S = grad_S + grad_S.mH();
  V = reflectors(input, tau);
  V = V.matmul(grad_S);
  grad_S.reset();
  grad_V = V - grad_V;
  V.reset();
  return {
      at::constant_pad_nd_symint(grad_V.tril(-1), {0, n - tau.sym_size(-1)}),
      std::move(grad_tau)};
}

inline Tensor jvp(
    const Tensor& dinput,
    const Tensor& dtau,
    const Tensor& input,
    const Tensor& tau) {
  at::NoTF32Guard disable_tf32;
  const auto D = tau.unsqueeze(-1);
  const auto V = reflectors(input, tau);
  auto S = V.mH().matmul(V);
  auto W =
      solve_unit_triangular(S * D.mT(), top_adjoint(V, input), /*upper=*/true);
  auto Y = D * W;
  auto dY = dtau.unsqueeze(-1) * W;
  W.reset();

  auto dS = V.mH().matmul(below_diagonal(dinput, tau));
  dS = dS + dS.mH();
  dS = dS.triu(1);
  dS = dS.matmul(Y);
  dS = top_adjoint(below_diagonal(dinput, tau), input) - dS;
  dY = dY + D * dS;
  dS.reset();
  S = D * S;
  dY = solve_unit_triangular(S, dY, /*upper=*/true);
  S.reset();
  dY = V.matmul(dY);
  Y = below_diagonal(dinput, tau).matmul(Y);
  return -(Y + dY);
}

} // namespace torch::autograd::compact_wy
