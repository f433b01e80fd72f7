#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Svd.h>

#include <ATen/native/linalg_batched/algorithms/Signs.h>
#include <ATen/native/linalg_batched/hooks/Failures.h>
#include <ATen/native/linalg_batched/kernels/Svd.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>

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

const Op& kSvd =
    declare("svd", [](Op& op) { describe_iterative_op(op, {1.2, 1.6}); });

const Op& kSvdvals =
    declare("svdvals", [](Op& op) { describe_iterative_op(op, {1.1, 1.2}); });

Problem svd_problem(
    const Tensor& A,
    bool has_driver,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh,
    const Tensor& info) {
  const bool vectors = U.numel() > 0;
  Problem problem =
      problem_of(vectors ? kSvd : kSvdvals, {A}, {U, S, Vh, info});
  if (has_driver) {
    problem.obstacle = "a driver is named";
  } else if (vectors) { // With full_matrices, the larger factor decides.
    problem.rows = std::max(problem.rows, Vh.size(-2));
    problem.cols = std::max(problem.cols, U.size(-1));
  }
  return problem;
}

// The tensors of a call. U and Vh are empty for the values alone.
struct Decomposition {
  Tensor A, U, S, Vh;
  bool full_matrices;
  std::optional<std::string_view> driver;

  template <typename Pick>
  Decomposition part(const Tensor& matrices, const Pick& pick) const {
    return {matrices, pick(U), pick(S), pick(Vh), full_matrices, driver};
  }

  // A wide matrix is decomposed as its transpose, which exchanges U and V.
  bool is_wide() const {
    return A.size(-2) < A.size(-1);
  }

  std::optional<SingularVectors> vectors() const {
    if (U.numel() == 0) {
      return std::nullopt;
    }
    const IntArrayRef shape = batch_shape(A);
    SingularVectors result{
        output(U, 2, shape), output(Vh, 2, shape).transposed(), is_wide()};
    if (result.transposed) {
      std::swap(result.U, result.W);
    }
    return result;
  }
};

// See Note [Signs of vectors].
bool has_signs_to_choose(const Problem& problem, const Tensor& A) {
  return problem.op == &kSvd && !problem.obstacle && !problem.on_gpu &&
      A.size(-2) * A.size(-1) <= kMaxLaneSize * kMaxLaneSize &&
      policy() != Policy::Stock;
}

void call_svd(Decomposition call, bool chooses_signs) {
  const StockGuard stock;
  at::_linalg_svd_out(
      call.U,
      call.S,
      call.Vh,
      call.A,
      call.full_matrices,
      call.U.dim() >= 2,
      call.driver);
  if (!chooses_signs) {
    return;
  }
  const IntArrayRef shape = batch_shape(call.A);
  const MatrixBatch A = input(call.A, 2, shape).transposed(call.is_wide()),
                    S = input(call.S, 1, shape);
  const SingularVectors vectors = *call.vectors();
  with_scalar_lanes(A.dtype, [&](auto entry) {
    using E = decltype(entry);
    for (const auto index : c10::irange(A.count)) {
      choose_singular_vector_signs(
          first_vector_sign(columns_of<E>(A, index), vectors.transposed),
          vectors.transposed,
          columns_of<E>(vectors.U, index),
          columns_of<real_t<E>>(S, index),
          columns_of<E>(vectors.W, index));
    }
  });
}

void svd_by_library(
    const Problem& problem,
    Route route,
    const Decomposition& call) {
  const bool chooses_signs = has_signs_to_choose(problem, call.A);
  if (route != Route::Lapack || call.A.dim() == 2 ||
      !spread(problem, batch_shape(call.A), [&](Share share) {
        call_svd(
            {share(call.A),
             share(call.U),
             share(call.S, 1),
             share(call.Vh),
             call.full_matrices,
             call.driver},
            chooses_signs);
      })) {
    call_svd(call, chooses_signs);
  }
}

void svd_in_lanes(
    const Problem& problem,
    const Decomposition& call,
    const Tensor& info) {
  const IntArrayRef shape = batch_shape(call.A);
  const MatrixBatch A = input(call.A, 2, shape).transposed(call.is_wide());
  lanes_svd_stub(
      call.A.device().type(),
      A,
      output(call.S, 1, shape),
      call.vectors(),
      output(info, 0, shape),
      sweep_limit());
  rescue_unconverged(
      problem,
      {call.U, call.S, call.Vh},
      info,
      [&](int64_t index) { return is_finite_matrix(A, index); },
      [&](const auto& pick) {
        call_svd(call.part(pick(call.A), pick), problem.op == &kSvd);
      });
}

// Raises the errors that LAPACK would. It rejects a matrix that holds NaN with
// the info -4, while Inf gives results of NaN but no error.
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
  if (route == Route::Stock && !has_signs_to_choose(problem, A)) {
    return false;
  }
  const Decomposition call{
      apart_from(A, {U, S, Vh}), U, S, Vh, full_matrices, driver};
  if (route != Route::Lanes) {
    svd_by_library(problem, route, call);
    return true;
  }
  const Tensor info = number_for_each_matrix(A, kInt);
  svd_in_lanes(problem, call, info);
  check_as_lapack(call.A, info);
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
  const Problem problem = svd_problem(A, driver.has_value(), U, S, Vh, info);
  const Route route = choose_route(problem);
  Decomposition call{A, U, S, Vh, full_matrices, driver};
  if (route == Route::Lanes) {
    call.A = apart_from(A, {U, S, Vh, info});
    svd_in_lanes(problem, call, info);
  } else {
    isolate_failures(
        A, {U, S, Vh}, info, [&](const Tensor& finite, const auto& pick) {
          svd_by_library(problem, route, call.part(finite, pick));
        });
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.svd_ex", A.dim() == 2);
  }
}

} // namespace batched
} // namespace at::native
