// The derivatives of the Cholesky family, and of triangular solves.
#include "Rule.h"

#include <ATen/native/linalg_batched/cholesky/Cholesky.h>
#include <ATen/native/linalg_batched/cholesky/CholeskyGradients.h>
#include <ATen/native/linalg_batched/triangular/Triangular.h>
#include <ATen/native/linalg_batched/triangular/TriangularGradients.h>

namespace aten_overlay::rules {
namespace {

struct Cholesky : OwnNode<_ops::linalg_cholesky_ex> {
  static constexpr const char* kNode = "LinalgCholeskyExBackward0";
  static Saved save(Results r, Arg, bool upper, bool) {
    return {{r[0]}, {upper}};
  }
  static variable_list backward(const Pass& p) {
    return {batched::cholesky_backward(p.grads[0], p.saved[0], p.flag(0))};
  }
};
DECLARE_RULE(Cholesky);

struct CholeskySolve : OwnNode<_ops::cholesky_solve, 2> {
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
  static constexpr auto* fold = &batched::fold_cholesky_solve;
};
DECLARE_RULE(CholeskySolve);

struct CholeskyInverse : HostNode<_ops::cholesky_inverse> {
  // The host multiplies in the wrong order.
  static std::optional<Tensor> detour(Arg F, bool upper) {
    if (F.dim() < 2) {
      return std::nullopt;
    }
    return F.new_ones_symint({F.sym_size(-1)})
        .diag_embed()
        .cholesky_solve(F, upper);
  }
};
DECLARE_RULE(CholeskyInverse);

struct SolveTriangular : OwnNode<_ops::linalg_solve_triangular, 2> {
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
  static constexpr auto* fold = &batched::fold_solve_triangular;
};
DECLARE_RULE(SolveTriangular);

struct TriangularSolve : HostNode<_ops::triangular_solve> {
  // The host ignores `transpose`, reads both triangles, and cannot broadcast A.
  static std::optional<std::tuple<Tensor, Tensor>>
  detour(Arg B, Arg A, bool upper, bool transpose, bool unit) {
    if (A.dim() < 2) {
      return std::nullopt;
    }
    const Tensor X = at::linalg_solve_triangular(
        transpose ? A.mT() : A, B, upper != transpose, /*left=*/true, unit);
    c10::SymDimVector sizes(X.sym_sizes());
    sizes.back() = A.sym_size(-1);
    return std::tuple(
        X,
        A.expand_symint(sizes).mT().clone(at::MemoryFormat::Contiguous).mT());
  }
  static constexpr auto* fold = &batched::fold_triangular_solve;
};
DECLARE_RULE(TriangularSolve);

} // namespace
} // namespace aten_overlay::rules
