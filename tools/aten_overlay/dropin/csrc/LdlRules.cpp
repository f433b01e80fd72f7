// The derivatives of ldl_solve.
#include "Rule.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/ldl_derivatives.h>

namespace aten_overlay::rules {
namespace {

namespace ldl = torch::autograd::ldl_derivatives;

// The pivots count as an input, since they stand before B.
struct LdlSolve : OwnNode<_ops::linalg_ldl_solve, 3> {
  static constexpr const char* kNode = "LinalgLdlSolveBackward0";
  static Saved save(Results r, Arg LD, Arg pivots, Arg, bool hermitian) {
    return {{LD, pivots, r[0]}, {hermitian}};
  }
  static variable_list backward(const Pass& p) {
    // Stock's kernel misreads broadcast factors. This keeps our hook in front
    // of it, even if the switch has been turned off since the forward pass.
    const auto restore =
        c10::make_scope_exit([before = std::exchange(next_call_is_ex, true)] {
          next_call_is_ex = before;
        });
    const auto [LD, pivots, X] = p.tensors<3>();
    const auto [gLD, gB] =
        ldl::backward(p.grads[0], X, LD, pivots, p.flag(0), p.wanted()[0]);
    return {gLD, Tensor(), gB};
  }
  static variable_list
  tangents(Results r, Arg LD, Arg pivots, Arg B, bool hermitian) {
    return {ldl::tangent(
        tangent(LD), tangent(B), r[0], primal(LD), pivots, hermitian)};
  }
};
DECLARE_RULE(LdlSolve);

} // namespace
} // namespace aten_overlay::rules
