// What each of the host's autograd nodes saves, and the hook that its backward
// pass is offered to. Nodes.h describes a rule.
#pragma once

#include "Nodes.h"

#include <ATen/native/linalg_batched/hooks/ExponentialGradients.h>
#include <ATen/native/linalg_batched/hooks/Lu.h>
#include <ATen/native/linalg_batched/hooks/QrGradients.h>
#include <ATen/native/linalg_batched/hooks/SolverGradients.h>
#include <ATen/native/linalg_batched/hooks/SpectralGradients.h>
#include <torch/csrc/autograd/cofactors.h>
#include <torch/csrc/autograd/compact_wy.h>

namespace aten_overlay {

namespace batched = at::native::batched;
namespace host = torch::autograd::generated;
using batched::uses_A_T;
using Grads = const variable_list&;
using Saved = const Tensor&;

inline Gradients listed(std::optional<Tensor> gradient) {
  return gradient ? Gradients({*std::move(gradient)}) : std::nullopt;
}

inline Gradients listed(batched::GradientPair pair) {
  return pair ? Gradients({std::get<0>(*pair), std::get<1>(*pair)})
              : std::nullopt;
}

inline std::array<bool, 2> wanted(const Node& node) {
  return {
      node.task_should_compute_output(0), node.task_should_compute_output(1)};
}

// The saved factors have no tangent, which forward mode over a backward pass
// needs. With create_graph the host's formulas do not read them.
inline bool
renew_factors(bool transposes, Saved A, Tensor& LU, Tensor& pivots) {
  if (at::GradMode::is_enabled() || !has_tangent(A)) {
    return false;
  }
  std::tie(LU, pivots, std::ignore) =
      at::linalg_lu_factor_ex(uses_A_T(transposes, A) ? A.mT() : A);
  return true;
}

// Begins a rule, and names what the host's node `n` saves.
#define SAVES(name, ...)                                       \
  using Host = host::name##Backward0;                          \
  template <typename N>                                        \
  static auto saved(N& n) -> decltype(std::tie(__VA_ARGS__)) { \
    return std::tie(__VA_ARGS__);                              \
  }

struct SolveRule {
  SAVES(LinalgSolveEx, n.A_, n.left, n.LU_, n.pivots_, n.result_)
  static Gradients gradients(
      Node& node,
      Grads g,
      Saved A,
      bool left,
      Saved LU,
      Saved pivots,
      Saved X) {
    return listed(
        batched::try_solve_backward(
            g[0],
            X,
            LU,
            pivots,
            uses_A_T(solve_transposes, A),
            left,
            wanted(node)));
  }
  static bool renew(Saved A, bool, Tensor& LU, Tensor& pivots, Saved) {
    return renew_factors(solve_transposes, A, LU, pivots);
  }
};

struct InvRule {
  SAVES(LinalgInvEx, n.inverse_)
  static Gradients gradients(Node&, Grads g, Saved X) {
    return listed(batched::try_inv_backward(g[0], X));
  }
};

struct DetRule {
  SAVES(LinalgDet, n.A_, n.LU_, n.pivots_, n.result_)
  static Gradients
  gradients(Node&, Grads g, Saved A, Saved LU, Saved pivots, Saved det) {
    const bool transposed = uses_A_T(det_transposes, A);
    if (auto gA =
            batched::try_det_backward(g[0], det, LU, pivots, transposed)) {
      return listed(gA);
    }
    if (!g[0].defined() || A.sym_numel() == 0) {
      return std::nullopt;
    }
    namespace cofactors = torch::autograd::cofactors;
    return listed(
        cofactors::as_matrix(g[0]) *
        cofactors::adjugate(A, det, LU, pivots, transposed).mH());
  }
};

struct SlogdetRule {
  SAVES(LinalgSlogdet, n.A_, n.LU_, n.pivots_, n.sign_)
  static Gradients
  gradients(Node&, Grads g, Saved A, Saved LU, Saved pivots, Saved sign) {
    return listed(
        batched::try_slogdet_backward(
            g[0], g[1], sign, LU, pivots, uses_A_T(slogdet_transposes, A)));
  }
  static bool renew(Saved A, Tensor& LU, Tensor& pivots, Saved) {
    return renew_factors(slogdet_transposes, A, LU, pivots);
  }
};

struct LuFactorRule {
  SAVES(LinalgLuFactorEx, n.pivot, n.LU_, n.pivots_)
  static Gradients
  gradients(Node&, Grads g, bool pivot, Saved LU, Saved pivots) {
    return listed(batched::try_lu_factor_backward(g[0], LU, pivots, pivot));
  }
};

struct CholeskyRule {
  SAVES(LinalgCholeskyEx, n.upper, n.L_)
  static Gradients gradients(Node&, Grads g, bool upper, Saved L) {
    return listed(batched::try_cholesky_backward(g[0], L, upper));
  }
};

struct CholeskySolveRule {
  SAVES(CholeskySolve, n.input2_, n.self_, n.upper, n.result_)
  static Gradients
  gradients(Node& node, Grads g, Saved L, Saved, bool upper, Saved X) {
    return listed(
        batched::try_cholesky_solve_backward(g[0], X, L, upper, wanted(node)));
  }
};

struct SolveTriangularRule {
  SAVES(
      LinalgSolveTriangular,
      n.left,
      n.self_,
      n.unitriangular,
      n.upper,
      n.result_)
  static Gradients gradients(
      Node& node,
      Grads g,
      bool left,
      Saved A,
      bool unit,
      bool upper,
      Saved X) {
    return listed(
        batched::try_solve_triangular_backward(
            g[0], X, A, upper, left, unit, wanted(node)));
  }
};

struct QrRule {
  SAVES(LinalgQr, n.mode, n.Q_, n.R_)
  static Gradients
  gradients(Node&, Grads g, const std::string&, Saved Q, Saved R) {
    return listed(batched::try_qr_backward(g[0], g[1], Q, R));
  }
};

struct PinvRule {
  SAVES(LinalgPinv, n.self_, n.result_)
  static Gradients gradients(Node&, Grads g, Saved A, Saved P) {
    return listed(batched::try_pinv_backward(g[0], P, A));
  }
};

struct LstsqRule {
  SAVES(LinalgLstsq, n.b_, n.self_)
  static Gradients gradients(Node& node, Grads g, Saved B, Saved A) {
    return listed(batched::try_lstsq_backward(g[0], A, B, wanted(node)));
  }
};

// Later releases also differentiate the residuals.
struct LstsqWithResidualsRule {
  SAVES(LinalgLstsq, n.b_, n.self_, n.solution_)
  static Gradients gradients(Node& node, Grads g, Saved B, Saved A, Saved) {
    return g[1].defined() ? std::nullopt : LstsqRule::gradients(node, g, B, A);
  }
};

struct EighRule {
  SAVES(LinalgEigh, n.eigenvalues_, n.eigenvectors_)
  static Gradients gradients(Node&, Grads g, Saved L, Saved V) {
    return listed(batched::try_eigh_backward(g[0], g[1], L, V));
  }
};

struct SvdRule {
  SAVES(LinalgSvd, n.full_matrices, n.S_, n.S_sym_argsize_minus_1, n.U_, n.Vh_)
  static Gradients gradients(
      Node&,
      Grads g,
      bool is_full,
      Saved S,
      const c10::SymInt& k,
      Saved U,
      Saved Vh) {
    if (U.dim() < 2) {
      return std::nullopt;
    }
    const auto reduced = [&](const Tensor& M, int64_t dim) {
      return is_full && M.defined() ? M.narrow_symint(dim, 0, k) : M;
    };
    return listed(
        batched::try_svd_backward(
            reduced(g[0], -1),
            g[1],
            reduced(g[2], -2),
            reduced(U, -1),
            S,
            reduced(Vh, -2)));
  }
};

struct MatrixExpRule {
  SAVES(LinalgMatrixExp, n.self_)
  static Gradients gradients(Node&, Grads g, Saved A) {
    return listed(
        batched::try_matrix_exp_differential(A, g[0], /*adjoint=*/true));
  }
};

struct HouseholderProductRule {
  SAVES(LinalgHouseholderProduct, n.input_, n.tau_, n.result_)
  static Gradients gradients(Node&, Grads g, Saved H, Saved tau, Saved) {
    return listed(torch::autograd::compact_wy::backward(g[0], H, tau));
  }
};

// The next three keep the host's backward pass.

struct LuSolveRule {
  SAVES(LinalgLuSolve, n.LU_, n.adjoint, n.left, n.pivots_, n.result_)
};

struct TriangularSolveRule {
  SAVES(
      TriangularSolve,
      n.A_,
      n.self_,
      n.transpose,
      n.unitriangular,
      n.upper,
      n.solution_)
};

struct CholeskyInverseRule {
  SAVES(CholeskyInverse, n.self_, n.upper, n.result_)
};

#undef SAVES

} // namespace aten_overlay
