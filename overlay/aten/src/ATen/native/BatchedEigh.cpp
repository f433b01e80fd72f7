#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/BatchedEigh.h>

#include <ATen/Dispatch.h>
#include <ATen/native/BatchedFailures.h>
#include <ATen/native/BatchedSpread.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_eigh.h>
#include <ATen/ops/real.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_eigh_stub);

namespace batched {
namespace {

bool is_upper(std::string_view uplo) {
  return uplo[0] == 'U' || uplo[0] == 'u';
}

Problem eigh_problem(
    const Tensor& A,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  return problem_of(V.numel() > 0 ? Op::Eigh : Op::Eigvalsh, {A}, {L, V, info});
}

void call_eigh(const Tensor& A, std::string_view uplo, Tensor L, Tensor V) {
  at::_linalg_eigh_out(L, V, A, {uplo.data(), uplo.size()}, V.dim() >= 2);
}

void eigh_in_lanes(
    const Tensor& A,
    std::string_view uplo,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  const Tensor A_ = apart_from(A, {L, V, info}, &V);
  const IntArrayRef shape = batch_shape(A);
  const auto vectors =
      V.numel() > 0 ? std::optional(output(V, 2, shape)) : std::nullopt;
  lanes_eigh_stub(
      A_.device().type(),
      input(A_, 2, shape),
      is_upper(uplo),
      output(L, 1, shape),
      vectors ? &*vectors : nullptr,
      output(info, 0, shape));
}

void eigh_isolating_failures(
    const Tensor& A,
    std::string_view uplo,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  const Tensor read = is_upper(uplo) ? A.triu() : A.tril();
  const Tensor diagonal = read.diagonal(0, -2, -1);
  diagonal.copy_(at::real(A.diagonal(0, -2, -1)));
  isolate_failures(
      read, {L, V}, info, [&](const Tensor& finite, const auto& pick) {
        call_eigh(finite, uplo, pick(L), pick(V));
      });
}

bool all_finite(const Tensor& A, bool upper) {
  const MatrixBatch batch = input(A, 2, batch_shape(A)).transposed(upper);
  return AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      batch.dtype, "linalg_eigh_cpu", [&] {
        bool finite = true;
        for (const auto i : c10::irange(batch.count)) {
          for (const auto j : c10::irange(batch.cols)) {
            const scalar_t* const diagonal = batch.matrix<scalar_t>(i) +
                j * (batch.row_stride + batch.col_stride);
            finite = finite && std::isfinite(std::real(*diagonal)) &&
                is_finite(
                         diagonal + batch.row_stride,
                         batch.rows - j - 1,
                         batch.row_stride);
          }
        }
        return finite;
      });
}

} // namespace

bool try_eigh(
    const Tensor& A,
    std::string_view uplo,
    bool /*compute_v*/,
    const Tensor& L,
    const Tensor& V) {
  const Problem problem = eigh_problem(A, L, V, L);
  const Route route = choose_route(problem);
  if (problem.obstacle || policy() == Policy::Stock ||
      (problem.on_gpu && route != Route::Lanes)) {
    return false;
  }
  // LAPACK can turn NaN into numbers, so it gets finite matrices only.
  if (route != Route::Lanes && all_finite(A, is_upper(uplo))) {
    return route == Route::Lapack && !may_overlap(A, V) && !may_overlap(A, L) &&
        spread(problem, batch_shape(A), [&](Share share) {
             call_eigh(share(A), uplo, share(L, 1), share(V));
           });
  }
  const Tensor info = number_for_each_matrix(A, kInt);
  (route == Route::Lanes ? eigh_in_lanes : eigh_isolating_failures)(
      A, uplo, L, V, info);
  // LAPACK does not iterate on two rows, and so gives NaN but no error.
  if (A.size(-1) > 2) {
    at::_linalg_check_errors(info, "linalg.eigh", A.dim() == 2);
  }
  return true;
}

void eigh_ex(
    const Tensor& A,
    std::string_view uplo,
    bool check_errors,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  const Problem problem = eigh_problem(A, L, V, info);
  if (choose_lanes(problem)) {
    eigh_in_lanes(A, uplo, L, V, info);
  } else {
    eigh_isolating_failures(A, uplo, L, V, info);
  }
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.eigh_ex", A.dim() == 2);
  }
}

} // namespace batched
} // namespace at::native
