#pragma once

#include <ATen/ATen.h>

#include <tuple>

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

struct Form {
  Tensor V, S, W, Y;

  Form(const Tensor& input, const Tensor& tau) {
    // A subclass such as DTensor could not be added to a plain identity.
    const auto m = input.sym_size(-2), k = tau.sym_size(-1);
    V = below_diagonal(input, tau) +
        input.new_ones_symint({m, k}).triu().tril();
    S = V.mH().matmul(V).triu(1);
    W = solve_unit_triangular(
        S * tau.unsqueeze(-2),
        V.narrow_symint(-2, 0, input.sym_size(-1)).mH(),
        /*upper=*/true);
    Y = tau.unsqueeze(-1) * W;
  }
};

inline std::tuple<Tensor, Tensor>
backward(const Tensor& grad, const Tensor& input, const Tensor& tau) {
  if (!grad.defined() || input.sym_numel() == 0 || tau.sym_numel() == 0) {
    return {};
  }
  at::NoTF32Guard disable_tf32;
  const auto m = input.sym_size(-2), n = input.sym_size(-1);
  const auto [V, S, W, Y] = Form(input, tau);
  const auto D = tau.unsqueeze(-1);

  // Z is minus the gradient of the right-hand side of the system for dY.
  const auto Z =
      solve_unit_triangular((D * S).mH(), V.mH().matmul(grad), /*upper=*/false);
  const auto DZ = D.conj() * Z;
  const auto grad_S = DZ.matmul(Y.mH()).triu(1);
  const auto grad_V = V.matmul(grad_S + grad_S.mH()) - grad.matmul(Y.mH()) -
      at::constant_pad_nd_symint(DZ.mH(), {0, 0, 0, m - n});
  return {
      at::constant_pad_nd_symint(grad_V.tril(-1), {0, n - tau.sym_size(-1)}),
      -(Z * W.conj()).sum(-1)};
}

inline Tensor jvp(
    const Tensor& dinput,
    const Tensor& dtau,
    const Tensor& input,
    const Tensor& tau) {
  at::NoTF32Guard disable_tf32;
  const auto [V, S, W, Y] = Form(input, tau);
  const auto D = tau.unsqueeze(-1);

  const auto dV = below_diagonal(dinput, tau);
  const auto half_dS = V.mH().matmul(dV);
  const auto dS = (half_dS + half_dS.mH()).triu(1);
  const auto dV_n = dV.narrow_symint(-2, 0, input.sym_size(-1));
  const auto dY = solve_unit_triangular(
      D * S,
      dtau.unsqueeze(-1) * W + D * (dV_n.mH() - dS.matmul(Y)),
      /*upper=*/true);
  return -(dV.matmul(Y) + V.matmul(dY));
}

} // namespace torch::autograd::compact_wy
