#pragma once

#include <ATen/ATen.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/MayBeDifferentiated.h>

#include <tuple>

// The forward-mode derivatives of the linear solvers. Each may be
// differentiated again, in either mode.

namespace torch::autograd::solver_tangents {

using at::Tensor;

// A matrix, with the factors that solve or slogdet made of it or of its
// transpose.
struct Factored {
  const Tensor &A, &LU, &pivots;
  bool is_transposed = A.is_contiguous() && !A.is_complex();

  // The factors have no derivative of their own, so they serve only if the
  // result needs none either.
  Tensor solve(const Tensor& B, bool left) const {
    if (at::native::may_be_differentiated(A)) {
      return std::get<0>(at::linalg_solve_ex(A, B, left));
    }
    return at::linalg_lu_solve(LU, pivots, B, left, /*adjoint=*/is_transposed);
  }
};

// A X = B gives A dX = dB - dA X. The same holds from the right.
inline Tensor solve(
    const Factored& system,
    const Tensor& X,
    const Tensor& dA,
    const Tensor& dB,
    bool left) {
  const at::NoTF32Guard full_precision;
  const bool vectors = at::native::linalg_solve_is_vector_rhs(system.LU, X);
  const auto columns = [&](const Tensor& M) {
    return vectors ? M.unsqueeze(-1) : M;
  };
  const Tensor Y = columns(X);
  // matmul would copy a broadcast zero tensor out to the whole batch.
  const Tensor rest = dA._is_zerotensor()
      ? columns(dB).expand_as(Y)
      : columns(dB) - (left ? dA.matmul(Y) : Y.matmul(dA));
  const Tensor dX = system.solve(rest, left);
  return vectors ? dX.squeeze(-1) : dX;
}

// The logarithm of det(A) moves by the trace of inv(A) dA. The imaginary part
// of that turns the sign.
inline std::tuple<Tensor, Tensor>
slogdet(const Factored& system, const Tensor& sign, const Tensor& dA) {
  const Tensor trace =
      system.solve(dA, /*left=*/true).diagonal(0, -2, -1).sum(-1);
  if (!sign.is_complex()) {
    return {
        at::_efficientzerotensor_symint(sign.sym_sizes(), sign.options()),
        trace};
  }
  return {(trace - at::real(trace)) * sign, at::real(trace)};
}

// As solve, with dA = P (dL U + L dU). Ending with lu_solve gives dX the layout
// of X, conjugate bit included.
inline Tensor lu_solve(
    const Tensor& X,
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& dLU,
    const Tensor& dB,
    bool left,
    bool adjoint) {
  const at::NoTF32Guard full_precision;
  if (dLU._is_zerotensor()) {
    return at::linalg_lu_solve(LU, pivots, dB, left, adjoint);
  }
  const auto [P, L, U] = at::lu_unpack(LU, pivots);
  const Tensor dA = P.matmul(dLU.tril(-1).matmul(U) + L.matmul(dLU.triu()));
  const Tensor step = adjoint ? dA.mH() : dA;
  return at::linalg_lu_solve(
      LU, pivots, dB - (left ? step.matmul(X) : X.matmul(step)), left, adjoint);
}

// As solve, with the part of dA that the op reads.
inline Tensor triangular_solve(
    const Tensor& X,
    const Tensor& A,
    const Tensor& dA,
    const Tensor& dB,
    bool upper,
    bool transpose,
    bool unitriangular) {
  const at::NoTF32Guard full_precision;
  const int64_t skipped = unitriangular ? 1 : 0;
  const Tensor read = upper ? dA.triu(skipped) : dA.tril(-skipped);
  const Tensor rest = dB - (transpose ? read.mT() : read).matmul(X);
  return std::get<0>(
      at::triangular_solve(rest, A, upper, transpose, unitriangular));
}

// X is the inverse of L L^H, and so moves by -X (dL L^H + L dL^H) X.
inline Tensor cholesky_inverse(
    const Tensor& F,
    const Tensor& dF,
    const Tensor& X,
    bool upper) {
  const at::NoTF32Guard full_precision;
  const Tensor half = upper ? dF.mH().matmul(F) : dF.matmul(F.mH());
  return -X.matmul(half + half.mH()).matmul(X);
}

} // namespace torch::autograd::solver_tangents
