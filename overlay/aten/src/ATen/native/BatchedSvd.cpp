#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/BatchedSvd.h>

#include <ATen/native/BatchedFailures.h>
#include <ATen/native/BatchedSpread.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_svd.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_svd_stub);

namespace batched {
namespace {

Problem svd_problem(
    const Tensor& A,
    bool has_driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info) {
  const bool vectors = U.numel() > 0;
  Problem problem =
      problem_of(vectors ? Op::Svd : Op::Svdvals, {A}, {U, S, Vh, info});
  if (has_driver) {
    problem.obstacle = "a driver is named";
  } else if (vectors) { // With full_matrices, the larger factor decides.
    problem.rows = std::max(problem.rows, Vh.size(-2));
    problem.cols = std::max(problem.cols, U.size(-1));
  }
  return problem;
}

void call_svd(
    const Tensor& A,
    bool full_matrices,
    std::optional<std::string_view> driver,
    Tensor U,
    Tensor S,
    Tensor Vh) {
  at::_linalg_svd_out(U, S, Vh, A, full_matrices, U.dim() >= 2, driver);
}

void svd_in_lanes(
    const Tensor& A,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info) {
  const IntArrayRef shape = batch_shape(A);
  // A wide matrix goes as its transpose, which exchanges the factors.
  const bool wide = A.size(-2) < A.size(-1);
  std::optional<SingularVectors> vectors;
  if (U.numel() > 0) {
    vectors = {output(U, 2, shape), output(Vh, 2, shape).transposed()};
    if (wide) {
      std::swap(vectors->U, vectors->W);
    }
  }
  lanes_svd_stub(
      A.device().type(),
      input(A, 2, shape).transposed(wide),
      output(S, 1, shape),
      vectors,
      output(info, 0, shape));
}

// LAPACK refuses NaN as its fourth argument. Inf gives NaN but no error.
void check_as_lapack(const Tensor& A, const Tensor& info) {
  if (info.is_cpu() ? !all_succeeded(info) : info.any().item<bool>()) {
    info.masked_fill_(A.isinf().any(-1).any(-1), 0)
        .masked_fill_(A.isnan().any(-1).any(-1), -4);
    at::_linalg_check_errors(info, "linalg.svd", A.dim() == 2);
  }
}

} // namespace

bool try_svd(
    const Tensor& A,
    bool full_matrices,
    bool /*compute_uv*/,
    std::optional<std::string_view> driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh) {
  const Problem problem = svd_problem(A, driver.has_value(), U, S, Vh, S);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor A_ = apart_from(A, {U, S, Vh});
  if (route == Route::Lapack) {
    return spread(problem, batch_shape(A), [&](Share share) {
      call_svd(
          share(A_), full_matrices, driver, share(U), share(S, 1), share(Vh));
    });
  }
  const Tensor info = number_for_each_matrix(A, kInt);
  svd_in_lanes(A_, U, S, Vh, info);
  check_as_lapack(A_, info);
  return true;
}

void svd_ex(
    const Tensor& A,
    bool full_matrices,
    std::optional<std::string_view> driver,
    bool check_errors,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info) {
  if (choose_lanes(svd_problem(A, driver.has_value(), U, S, Vh, info))) {
    svd_in_lanes(apart_from(A, {U, S, Vh, info}), U, S, Vh, info);
  } else {
    isolate_failures(
        A, {U, S, Vh}, info, [&](const Tensor& finite, const auto& pick) {
          call_svd(finite, full_matrices, driver, pick(U), pick(S), pick(Vh));
        });
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.svd_ex", A.dim() == 2);
  }
}

} // namespace batched
} // namespace at::native
