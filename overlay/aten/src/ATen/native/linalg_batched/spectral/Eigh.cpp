#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/spectral/Eigh.h>

#include <ATen/native/linalg_batched/kernels/Eigh.h>
#include <ATen/native/linalg_batched/kernels/TiledEigh.h>
#include <ATen/native/linalg_batched/lapack/LargeEigh.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>
#include <ATen/native/linalg_batched/routing/FactorTiling.h>
#include <ATen/native/linalg_batched/spectral/Failures.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/real.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_eigh_stub);
DEFINE_DISPATCH(tiled_eigh_stub);

namespace batched {
namespace {

const Op& kEigh = declare("eigh", [](Op& op) {
  describe_iterative_op(op, {1.2, 1.5}, {16, 8, 128});
});

const Op& kEigvalsh = declare("eigvalsh", [](Op& op) {
  describe_iterative_op(op, {1.1, 1.1}, {32, 12, 128, 8192});
});

bool is_upper(std::string_view uplo) {
  return uplo[0] == 'U' || uplo[0] == 'u';
}

Problem eigh_problem(
    const Tensor& A,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  Problem problem =
      problem_of(V.numel() > 0 ? kEigh : kEigvalsh, {A}, {L, V, info});
  problem.tiling = factor_tiling(problem);
  // The tiled kernel needs a few matrices to share its sweeps.
  if (problem.batch < 4) {
    problem.tiling = std::min(problem.tiling, Tiling::Slow);
  }
  return problem;
}

// The lower triangles of the matrices, or of their transposes.
MatrixBatch triangles(const Tensor& A, bool upper) {
  return input(A, 2, batch_shape(A)).transposed(upper);
}

bool all_finite(const MatrixBatch& A) {
  const auto indices = c10::irange(A.count);
  return std::all_of(indices.begin(), indices.end(), [&](int64_t index) {
    return is_finite_matrix(A, index, /*hermitian=*/true);
  });
}

// Whether the op's own kernel has to be left exactly as it is.
bool leaves_eigh_alone(const Problem& problem) {
  return problem.obstacle || problem.on_gpu || policy() == Policy::Stock;
}

void eigh_by_kernel(
    const Problem& problem,
    Route route,
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  const Tensor A_ = apart_from(A, {L, V, info});
  const IntArrayRef shape = batch_shape(A);
  const auto vectors =
      V.numel() > 0 ? std::optional(output(V, 2, shape)) : std::nullopt;
  const MatrixBatch values = output(L, 1, shape),
                    statuses = output(info, 0, shape);
  const MatrixBatch* const Q = vectors ? &*vectors : nullptr;
  if (route == Route::Tiled) {
    tiled_eigh_stub(
        kCPU, triangles(A_, upper), values, Q, statuses, sweep_limit());
  } else {
    lanes_eigh_stub(
        A_.device().type(),
        input(A_, 2, shape),
        upper,
        values,
        Q,
        statuses,
        sweep_limit());
  }
  rescue_unconverged(
      problem,
      {L, V},
      info,
      [&](int64_t index) {
        return is_finite_matrix(
            triangles(A_, upper), index, /*hermitian=*/true);
      },
      [&](const auto& pick) {
        adjusted_eigh(pick(A_), upper, pick(L), pick(V));
      });
}

// A is finite, and lies apart from L and V.
void eigh_by_library(
    const Problem& problem,
    Route route,
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V) {
  if (leaves_eigh_alone(problem)) {
    call_eigh(A, upper, L, V);
  } else if (
      route != Route::Lapack || A.dim() == 2 ||
      !spread(problem, batch_shape(A), [&](Share share) {
        adjusted_eigh(share(A), upper, share(L, 1), share(V));
      })) {
    adjusted_eigh(A, upper, L, V);
  }
}

// See Note [Failures of eigh and svd].
void eigh_with_info(
    const Problem& problem,
    Route route,
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V,
    const Tensor& info) {
  if (is_kernel(route)) {
    eigh_by_kernel(problem, route, A, upper, L, V, info);
    return;
  }
  const Tensor read = upper ? A.triu() : A.tril();
  const Tensor diagonal = read.diagonal(0, -2, -1);
  diagonal.copy_(at::real(A.diagonal(0, -2, -1)));
  isolate_failures(
      read, {L, V}, info, [&](const Tensor& finite, const auto& pick) {
        eigh_by_library(problem, route, finite, upper, pick(L), pick(V));
      });
}

// cuSOLVER raises an error for NaN in a matrix of two rows or more. For Inf it
// gives NaN.
void check_as_cusolver(const Tensor& A, bool upper, const Tensor& info) {
  if (A.size(-1) == 1 || !info.any().item<bool>()) {
    return;
  }
  const Tensor read = (upper ? A.triu() : A.tril()).flatten(-2);
  info.masked_fill_(read.isinf().any(-1).gt(read.isnan().any(-1)), 0);
  at::_linalg_check_errors(info, "linalg.eigh", A.dim() == 2);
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
  const bool upper = is_upper(uplo);
  if (!is_kernel(route) && leaves_eigh_alone(problem)) {
    return false;
  }
  // LAPACK can turn NaN into numbers, so it gets finite matrices only.
  if (!is_kernel(route) && all_finite(triangles(A, upper))) {
    if (route == Route::Stock && !eigh_needs_adjusting(A, upper, V)) {
      return false;
    }
    eigh_by_library(problem, route, apart_from(A, {L, V}), upper, L, V);
    return true;
  }
  const Tensor info = number_for_each_matrix(A, kInt);
  eigh_with_info(problem, route, A, upper, L, V, info);
  // LAPACK does not iterate on a matrix of two rows. If that is not finite, it
  // gives NaN but no error.
  if (problem.on_gpu) {
    check_as_cusolver(A, upper, info);
  } else if (A.size(-1) > 2) {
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
  eigh_with_info(problem, choose_route(problem), A, is_upper(uplo), L, V, info);
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.eigh_ex", A.dim() == 2);
  }
}

} // namespace batched
} // namespace at::native
