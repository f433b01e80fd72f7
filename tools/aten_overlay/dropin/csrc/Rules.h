// What each op saves, and how its backward pass calls the overlay. In a wheel,
// derivatives.yaml says this.
//
// Each node has the name of the host's, and saves the same tensors in the same
// order. A checkpoint may thus be made with one and recomputed with the other.
#pragma once

#include "Nodes.h"

#include <ATen/native/linalg_batched/cholesky/CholeskyGradients.h>
#include <ATen/native/linalg_batched/exponential/ExponentialGradients.h>
#include <ATen/native/linalg_batched/lstsq/LstsqGradients.h>
#include <ATen/native/linalg_batched/lu/Lu.h>
#include <ATen/native/linalg_batched/lu/LuGradients.h>
#include <ATen/native/linalg_batched/qr/QrGradients.h>
#include <ATen/native/linalg_batched/spectral/SpectralGradients.h>
#include <ATen/native/linalg_batched/triangular/TriangularGradients.h>
#include <torch/csrc/autograd/compact_wy.h>
#include <torch/csrc/autograd/generated/Functions.h>

namespace aten_overlay::rules {

namespace batched = at::native::batched;
using batched::uses_A_T;
using Arg = const Tensor&;
using Results = const variable_list&;

// A rule derives from this, and adds:
//
//   kNode                   the name of the node
//   save(results, args...)  what the node keeps
//   backward(pass)          a gradient for each input
template <size_t Inputs = 1, size_t Outputs = 1>
struct Rule {
  // The first arguments and the first results are the differentiable ones.
  static constexpr size_t kInputs = Inputs, kOutputs = Outputs;
  // A checkpoint that ends in an op need not run it again if it saves no
  // result.
  static constexpr bool kSavesResults = true;

  // Whether the rule takes a call. Any other gets the host's node.
  template <typename... Args>
  static bool takes(const Args&...) {
    return true;
  }
};

inline variable_list listed(std::tuple<Tensor, Tensor> pair) {
  return {std::get<0>(std::move(pair)), std::get<1>(std::move(pair))};
}

struct Solve : Rule<2> {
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
};

struct Inv : Rule<> {
  static constexpr const char* kNode = "LinalgInvExBackward0";
  static Saved save(Results r, Arg, bool) {
    return {{r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::inv_backward(p.grads[0], p.saved[0])};
  }
};

struct Det : Rule<> {
  static constexpr const char* kNode = "LinalgDetBackward0";
  static Saved save(Results r, Arg A) {
    return {{A, r[1], r[2], r[0]}, {uses_A_T(det_transposes, A)}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, LU, pivots, det] = p.tensors<4>();
    return {batched::det_backward(p.grads[0], det, A, LU, pivots, p.flag(0))};
  }
};

struct Slogdet : Rule<1, 2> {
  static constexpr const char* kNode = "LinalgSlogdetBackward0";
  static Saved save(Results r, Arg A) {
    return {{A, r[2], r[3], r[0]}, {uses_A_T(slogdet_transposes, A)}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, LU, pivots, sign] = p.tensors<4>();
    return {batched::slogdet_backward(
        p.grads[0], p.grads[1], sign, A, LU, pivots, p.flag(0))};
  }
};

struct LuFactor : Rule<> {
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

struct Cholesky : Rule<> {
  static constexpr const char* kNode = "LinalgCholeskyExBackward0";
  static Saved save(Results r, Arg, bool upper, bool) {
    return {{r[0]}, {upper}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::cholesky_backward(p.grads[0], p.saved[0], p.flag(0))};
  }
};

struct CholeskySolve : Rule<2> {
  static constexpr const char* kNode = "CholeskySolveBackward0";
  static Saved save(Results r, Arg B, Arg L, bool upper) {
    return {{L, B, r[0]}, {upper}};
  }
  static variable_list backward(const Pass& p) {
    const auto [L, B, X] = p.tensors<3>();
    return listed(
        batched::cholesky_solve_backward(
            p.grads[0], X, L, p.flag(0), p.wanted()));
  }
};

struct SolveTriangular : Rule<2> {
  static constexpr const char* kNode = "LinalgSolveTriangularBackward0";
  static Saved save(Results r, Arg A, Arg, bool upper, bool left, bool unit) {
    return {{A, r[0]}, {upper, left, unit}};
  }
  static variable_list backward(const Pass& p) {
    const auto [A, X] = p.tensors<2>();
    return listed(
        batched::solve_triangular_backward(
            p.grads[0], X, A, p.flag(0), p.flag(1), p.flag(2), p.wanted()));
  }
};

struct Qr : Rule<1, 2> {
  static constexpr const char* kNode = "LinalgQrBackward0";
  static bool takes(Arg A, std::string_view mode) {
    return A.dim() >= 2 &&
        (mode == "reduced"
             ? A.sym_size(-2) >= A.sym_size(-1)
             : mode == "complete" && A.sym_size(-2) == A.sym_size(-1));
  }
  static Saved save(Results r, Arg, std::string_view) {
    return {r};
  }
  static variable_list backward(const Pass& p) {
    return {
        batched::qr_backward(p.grads[0], p.grads[1], p.saved[0], p.saved[1])};
  }
};

struct HouseholderProduct : Rule<2> {
  static constexpr const char* kNode = "LinalgHouseholderProductBackward0";
  static Saved save(Results r, Arg H, Arg tau) {
    return {{H, tau, r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return listed(
        torch::autograd::compact_wy::backward(
            p.grads[0], p.saved[0], p.saved[1]));
  }
};

struct Pinv : Rule<> {
  using Tolerance = const std::optional<Tensor>&;
  static constexpr const char* kNode = "LinalgPinvBackward0";
  static bool takes(Arg, Tolerance atol, Tolerance rtol, bool) {
    return !torch::autograd::compute_requires_grad(atol, rtol);
  }
  static Saved save(Results r, Arg A, Tolerance, Tolerance, bool) {
    return {{A, r[0]}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::pinv_backward(p.grads[0], p.saved[1], p.saved[0])};
  }
};

// Later releases also differentiate the residuals of lstsq, for which they save
// its solution.
template <
    typename Node = torch::autograd::generated::LinalgLstsqBackward0,
    typename = void>
constexpr bool kResidualsHaveGradients = false;
template <typename Node>
constexpr bool
    kResidualsHaveGradients<Node, std::void_t<decltype(Node::solution_)>> =
        true;

struct Lstsq : Rule<2, kResidualsHaveGradients<> ? 2 : 1> {
  static constexpr const char* kNode = "LinalgLstsqBackward0";
  static constexpr bool kSavesResults = kResidualsHaveGradients<>;
  static Saved save(
      Results r,
      Arg A,
      Arg B,
      std::optional<double> rcond,
      std::optional<std::string_view> driver) {
    Saved saved{{B, A}, {rcond, std::optional<std::string>(driver)}};
    if (kSavesResults) {
      saved.tensors.push_back(r[0]);
    }
    return saved;
  }
  static variable_list backward(const Pass& p) {
    const auto [B, A] = p.tensors<2>();
    const c10::IValue &rcond = p.option(0), &driver = p.option(1);
    variable_list gradients = listed(
        batched::lstsq_backward(
            p.grads[0],
            A,
            B,
            rcond.isNone() ? std::nullopt
                           : std::optional(rcond.toSymFloat().guard_float(
                                 __FILE__, __LINE__)),
            driver.isNone() ? std::nullopt
                            : std::optional(driver.toStringView()),
            p.wanted()));
    if (kSavesResults && p.grads[1].defined() && p.grads[1].sym_numel() > 0) {
      add_residuals(gradients, p.wanted(), p.grads[1], A, B, p.saved[2]);
    }
    return gradients;
  }

 private:
  // The residuals are the squared norms of the columns of B - A X. They are
  // least at X, so its own change does not count.
  static void add_residuals(
      variable_list& gradients,
      std::array<bool, 2> wanted,
      Arg grad,
      Arg A,
      Arg B,
      Arg X) {
    const at::NoTF32Guard full_precision;
    const bool vectors = B.dim() < A.dim();
    const Tensor Y = vectors ? X.unsqueeze(-1) : X;
    const Tensor gB = ((vectors ? B.unsqueeze(-1) : B) - A.matmul(Y)) *
        (2 * grad.unsqueeze(-2));
    const auto add = [](Tensor& sum, const Tensor& term) {
      sum = sum.defined() ? sum + at::sum_to(term, sum.sym_sizes()) : term;
    };
    if (wanted[0]) {
      add(gradients[0], -gB.matmul(Y.mH()));
    }
    if (wanted[1]) {
      add(gradients[1], vectors ? gB.squeeze(-1) : gB);
    }
  }
};

struct Eigh : Rule<1, 2> {
  static constexpr const char* kNode = "LinalgEighBackward0";
  static bool takes(Arg, std::string_view, bool compute_v) {
    return compute_v;
  }
  static Saved save(Results r, Arg, std::string_view, bool) {
    return {r};
  }
  static variable_list backward(const Pass& p) {
    return {
        batched::eigh_backward(p.grads[0], p.grads[1], p.saved[0], p.saved[1])};
  }
};

struct Eig : Rule<1, 2> {
  static constexpr const char* kNode = "LinalgEigBackward0";
  static Saved save(Results r, Arg A) {
    return {r, {A.is_complex()}};
  }
  static variable_list backward(const Pass& p) {
    const Tensor gA =
        batched::eig_backward(p.grads[0], p.grads[1], p.saved[0], p.saved[1]);
    return {p.flag(0) || !gA.defined() ? gA : at::real(gA)};
  }
};

struct Svd : Rule<1, 3> {
  using Driver = std::optional<std::string_view>;
  static constexpr const char* kNode = "LinalgSvdBackward0";
  static bool takes(Arg, bool, bool compute_uv, Driver) {
    return compute_uv;
  }
  static Saved save(Results r, Arg, bool full_matrices, bool, Driver) {
    return {{r[1], r[0], r[2]}, {full_matrices}};
  }
  static variable_list backward(const Pass& p) {
    const Tensor& S = p.saved[0];
    const auto reduced = [&](const Tensor& M, int64_t dim) {
      return p.flag(0) && M.defined() ? M.narrow_symint(dim, 0, S.sym_size(-1))
                                      : M;
    };
    return {batched::svd_backward(
        reduced(p.grads[0], -1),
        p.grads[1],
        reduced(p.grads[2], -2),
        reduced(p.saved[1], -1),
        S,
        reduced(p.saved[2], -2))};
  }
};

struct MatrixExp : Rule<> {
  static constexpr const char* kNode = "LinalgMatrixExpBackward0";
  static constexpr bool kSavesResults = false;
  static Saved save(Results, Arg A) {
    return {{A}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::matrix_exp_differential(
        p.saved[0], p.grads[0], /*adjoint=*/true)};
  }
};

} // namespace aten_overlay::rules
