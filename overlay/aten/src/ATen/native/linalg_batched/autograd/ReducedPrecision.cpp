#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/autograd/ReducedPrecision.h>

#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#include <ATen/Operators.h>
#else
#include <ATen/ops/_linalg_det_ops.h>
#include <ATen/ops/_linalg_eigh_ops.h>
#include <ATen/ops/_linalg_slogdet_ops.h>
#include <ATen/ops/_linalg_solve_ex_ops.h>
#include <ATen/ops/_linalg_svd_ops.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cholesky_inverse_ops.h>
#include <ATen/ops/cholesky_solve_ops.h>
#include <ATen/ops/full.h>
#include <ATen/ops/geqrf_ops.h>
#include <ATen/ops/linalg_cholesky_ex_ops.h>
#include <ATen/ops/linalg_cond_ops.h>
#include <ATen/ops/linalg_eig_ops.h>
#include <ATen/ops/linalg_eigvals_ops.h>
#include <ATen/ops/linalg_householder_product_ops.h>
#include <ATen/ops/linalg_inv_ex_ops.h>
#include <ATen/ops/linalg_ldl_factor_ex_ops.h>
#include <ATen/ops/linalg_ldl_solve_ops.h>
#include <ATen/ops/linalg_lu_factor_ex_ops.h>
#include <ATen/ops/linalg_lu_ops.h>
#include <ATen/ops/linalg_lu_solve_ops.h>
#include <ATen/ops/linalg_matrix_norm_ops.h>
#include <ATen/ops/linalg_pinv.h>
#include <ATen/ops/linalg_qr_ops.h>
#include <ATen/ops/linalg_solve_triangular_ops.h>
#include <ATen/ops/linalg_svdvals.h>
#include <ATen/ops/logdet_ops.h>
#include <ATen/ops/ormqr_ops.h>
#include <ATen/ops/triangular_solve_ops.h>
#include <ATen/ops/where.h>
#endif

// See Note [Reduced precision].

namespace at::native::batched {
namespace {

std::atomic<bool (*)()> outer_switch{nullptr};

// The norms that are made of singular values. With dtype=, the op decides.
bool is_spectral(
    const Scalar& ord,
    IntArrayRef,
    bool,
    std::optional<ScalarType> dtype) {
  return !dtype && (ord.equal(2) || ord.equal(-2));
}

bool is_nuclear(
    std::string_view ord,
    IntArrayRef,
    bool,
    std::optional<ScalarType> dtype) {
  return !dtype && ord == "nuc";
}

// torch's default is eps max(m, n), which allows for the errors of the SVD.
// Those are float32's here. In bfloat16 it would reach 1, and so a rank of 0,
// at a side of 128. Rounding the input moves a singular value by at most
// eps sqrt(min(m, n)) / 2 times the largest, and as a rule by less than eps
// times the largest, so the side that goes with that eps is limited.
double default_rtol(const Tensor& A) {
  constexpr int64_t kMostSide = 8;
  constexpr double kFloatEps = std::numeric_limits<float>::epsilon();
  const double eps = A.dtype() == kHalf
      ? static_cast<float>(std::numeric_limits<Half>::epsilon())
      : static_cast<float>(std::numeric_limits<BFloat16>::epsilon());
  // A compiled graph is tied to a side only where the result depends on it.
  const c10::SymInt m = A.sym_size(-2), n = A.sym_size(-1), longer = m.max(n);
  const double rtol =
      eps * m.min(n).min(kMostSide).guard_int(__FILE__, __LINE__);
  return longer > static_cast<int64_t>(rtol / kFloatEps)
      ? kFloatEps * longer.guard_int(__FILE__, __LINE__)
      : rtol;
}

} // namespace

// As in the ops, there is no default beside a positive atol.
void default_tolerance(
    const Tensor& A,
    const std::optional<double>& atol,
    std::optional<double>& rtol) {
  if (!rtol && A.dim() >= 2 && !(atol.value_or(0) > 0)) {
    rtol = default_rtol(A);
  }
}

void default_tolerance(
    const Tensor& A,
    const std::optional<Tensor>& atol,
    std::optional<Tensor>& rtol) {
  // The op itself rejects a complex atol.
  if (!rtol && A.dim() >= 2 && !(atol && atol->is_complex())) {
    rtol = at::full({}, default_rtol(A), A.options().dtype(kDouble));
    if (atol) {
      rtol = at::where(atol->gt(0), 0, *rtol);
    }
  }
}

Tensor with_derivatives_at_rank(
    const Tensor& A,
    const Tensor& B,
    const Tensor& X,
    const Tensor& rank) {
  // The driver gels finds no rank.
  if (!(may_be_differentiated(A) || may_be_differentiated(B)) ||
      rank.sym_numel() == 0 || X.sym_numel() == 0) {
    return X;
  }
  Tensor deficient = rank.lt(A.sym_size(-2).min(A.sym_size(-1)));
  if (is_plain_cpu(deficient) && !deficient.any().item<bool>()) {
    return X;
  }
  // lstsq has made the solution NaN for a matrix that is not finite.
  const Tensor finite = A.nan_to_num(0, 0, 0);
  // The cut lies halfway between the last value kept and the first dropped.
  const Tensor S = at::linalg_svdvals(finite.detach()),
               largest = S.narrow(-1, 0, 1);
  const Tensor sums =
      at::cat({largest, S}, -1).add(at::cat({S, largest.mul(0)}, -1));
  const Tensor cut = sums.gather(-1, rank.unsqueeze(-1)).squeeze(-1).div(2);
  const bool vectors = X.dim() < A.dim();
  Tensor Y = at::linalg_pinv(finite, cut, std::nullopt)
                 .matmul(vectors ? B.unsqueeze(-1) : B);
  Y = vectors ? Y.squeeze(-1) : Y;
  deficient =
      vectors ? deficient.unsqueeze(-1) : deficient.unsqueeze(-1).unsqueeze(-1);
  return at::where(deficient, X.detach().add(Y.sub(Y.detach())), X);
}

bool may_widen(const Tensor& first) {
  const auto is_on = outer_switch.load();
  return (first.is_cpu() || first.is_meta()) && first.layout() == kStrided &&
      policy() != Policy::Stock && (!is_on || is_on());
}

// The other ops of torch.linalg are made of these. The few composite ops here
// look at the dtype themselves, or would round more than once.
void register_reduced_precision(
    torch::Library& library,
    DispatchKey key,
    bool (*is_on)()) {
  outer_switch = is_on;
#define WITH_OUT(op, out)                       \
  InFloat<_ops::op>::register_at(library, key); \
  InFloat<_ops::op##_##out>::register_at(library, key)
  WITH_OUT(_linalg_det, result);
  WITH_OUT(_linalg_eigh, eigenvalues);
  WITH_OUT(_linalg_slogdet, sign);
  WITH_OUT(_linalg_solve_ex, result);
  WITH_OUT(_linalg_svd, U);
  WITH_OUT(cholesky_inverse, out);
  WITH_OUT(cholesky_solve, out);
  WITH_OUT(geqrf, a);
  WITH_OUT(linalg_cholesky_ex, L);
  WITH_OUT(linalg_cond, out);
  WITH_OUT(linalg_cond_p_str, out);
  WITH_OUT(linalg_eig, out);
  WITH_OUT(linalg_eigvals, out);
  WITH_OUT(linalg_householder_product, out);
  WITH_OUT(linalg_inv_ex, inverse);
  WITH_OUT(linalg_ldl_factor_ex, out);
  WITH_OUT(linalg_ldl_solve, out);
  WITH_OUT(linalg_lstsq, out);
  WITH_OUT(linalg_lu, out);
  WITH_OUT(linalg_lu_factor_ex, out);
  WITH_OUT(linalg_lu_solve, out);
  // Overloads are tried in the order in which they were first named.
  WITH_OUT(linalg_matrix_rank_atol_rtol_tensor, out);
  WITH_OUT(linalg_matrix_rank_atol_rtol_float, out);
  WITH_OUT(linalg_pinv_atol_rtol_tensor, out);
  WITH_OUT(linalg_pinv_atol_rtol_float, out);
  WITH_OUT(linalg_qr, out);
  WITH_OUT(linalg_solve_triangular, out);
  WITH_OUT(ormqr, out);
  WITH_OUT(triangular_solve, X);
#undef WITH_OUT
  InFloat<_ops::linalg_matrix_norm, is_spectral>::register_at(library, key);
  InFloat<_ops::linalg_matrix_norm_str_ord, is_nuclear>::register_at(
      library, key);
  InFloat<_ops::logdet>::register_at(library, key);
}

} // namespace at::native::batched
