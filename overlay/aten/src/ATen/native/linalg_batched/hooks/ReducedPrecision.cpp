#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/ReducedPrecision.h>

#include <ATen/native/linalg_batched/routing/Routing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Operators.h>
#else
#include <ATen/ops/_linalg_det_ops.h>
#include <ATen/ops/_linalg_eigh_ops.h>
#include <ATen/ops/_linalg_slogdet_ops.h>
#include <ATen/ops/_linalg_solve_ex_ops.h>
#include <ATen/ops/_linalg_svd_ops.h>
#include <ATen/ops/cholesky_inverse_ops.h>
#include <ATen/ops/cholesky_solve_ops.h>
#include <ATen/ops/geqrf_ops.h>
#include <ATen/ops/linalg_cholesky_ex_ops.h>
#include <ATen/ops/linalg_cond_ops.h>
#include <ATen/ops/linalg_eig_ops.h>
#include <ATen/ops/linalg_eigvals_ops.h>
#include <ATen/ops/linalg_householder_product_ops.h>
#include <ATen/ops/linalg_inv_ex_ops.h>
#include <ATen/ops/linalg_ldl_factor_ex_ops.h>
#include <ATen/ops/linalg_ldl_solve_ops.h>
#include <ATen/ops/linalg_lstsq_ops.h>
#include <ATen/ops/linalg_lu_factor_ex_ops.h>
#include <ATen/ops/linalg_lu_ops.h>
#include <ATen/ops/linalg_lu_solve_ops.h>
#include <ATen/ops/linalg_matrix_norm_ops.h>
#include <ATen/ops/linalg_matrix_rank_ops.h>
#include <ATen/ops/linalg_pinv_ops.h>
#include <ATen/ops/linalg_qr_ops.h>
#include <ATen/ops/linalg_solve_triangular_ops.h>
#include <ATen/ops/logdet_ops.h>
#include <ATen/ops/ormqr_ops.h>
#include <ATen/ops/triangular_solve_ops.h>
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

} // namespace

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
