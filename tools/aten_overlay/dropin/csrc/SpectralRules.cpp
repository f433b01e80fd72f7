// The derivatives of eigh, eig, svd and matrix_exp.
#include "Rule.h"

#include <ATen/native/linalg_batched/exponential/ExponentialGradients.h>
#include <ATen/native/linalg_batched/spectral/SpectralGradients.h>

namespace aten_overlay::rules {
namespace {

struct Eigh : OwnNode<_ops::_linalg_eigh, 1, 2> {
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
DECLARE_RULE(Eigh);

struct Eig : OwnNode<_ops::linalg_eig, 1, 2> {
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
DECLARE_RULE(Eig);

struct Svd : OwnNode<_ops::_linalg_svd, 1, 3> {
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
DECLARE_RULE(Svd);

struct MatrixExp : OwnNode<_ops::linalg_matrix_exp> {
  static constexpr const char* kNode = "LinalgMatrixExpBackward0";
  static constexpr bool kSavesResults = false;
  // Its kernel does that itself.
  static constexpr bool kWidens = false;
  static Saved save(Results, Arg A) {
    return {{A}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::matrix_exp_differential(
        p.saved[0], p.grads[0], /*adjoint=*/true)};
  }
  static variable_list tangents(Results, Arg A) {
    return {batched::matrix_exp_differential(
        primal(A), tangent(A), /*adjoint=*/false)};
  }
};
DECLARE_RULE(MatrixExp);

} // namespace
} // namespace aten_overlay::rules
