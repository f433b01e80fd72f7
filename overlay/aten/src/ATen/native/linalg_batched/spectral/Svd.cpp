#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/spectral/Svd.h>

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/algorithms/Signs.h>
#include <ATen/native/linalg_batched/kernels/TiledSvd.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>
#include <ATen/native/linalg_batched/qr/TallQr.h>
#include <ATen/native/linalg_batched/spectral/Failures.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_svd.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_svd_stub);
DEFINE_DISPATCH(tiled_svd_stub);

namespace batched {
namespace {

const Op& kSvd = declare("svd", [](Op& op) {
  describe_iterative_op(op, {1.2, 1.6}, {16, 8, 64});
});

const Op& kSvdvals = declare("svdvals", [](Op& op) {
  describe_iterative_op(op, {1.1, 1.2}, {32, 12, 64});
});

// Whether lanes can hold both factors in full.
bool fits_lanes(const Tensor& A) {
  return std::max(A.size(-2), A.size(-1)) <= kMaxLaneSize;
}

bool is_middle(const Tensor& A) {
  return has_middle_sides(A.size(-2), A.size(-1));
}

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
  // The kernels for long matrices choose no signs for the extra columns of a
  // full factor, which lanes do.
  if (!vectors || U.size(-1) == Vh.size(-2) || !fits_lanes(A) || is_middle(A)) {
    problem.tiling = reflector_tiling(problem);
  }
  // A matrix that shares its sweeps with no other is ahead of LAPACK only by
  // the work on its vectors, and only where LAPACK is not at its best.
  if (is_middle(A) && problem.batch < 4 && (!vectors || has_mkl_on_intel())) {
    problem.tiling = std::min(problem.tiling, Tiling::Slow);
  }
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
      (A.size(-2) * A.size(-1) <= kMaxLaneSize * kMaxLaneSize ||
       is_tall_or_wide(A.size(-2), A.size(-1)) || is_middle(A)) &&
      policy() != Policy::Stock;
}

// A is not wide. The vectors are its own, or those of the R of A = Q R.
void choose_signs(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const SingularVectors& vectors) {
  const int64_t entries =
      vectors.U.rows * vectors.U.cols + vectors.W.rows * vectors.W.cols;
  const Workload work{
      A.count,
      /*nanoseconds_each=*/0.5 * entries,
      /*gain=*/1,
      threads_for_elements(A.count * A.rows * A.cols)};
  with_scalar_lanes(A.dtype, [&](auto entry) {
    using E = decltype(entry);
    share_out(work, [&](int64_t begin, int64_t end) {
      for (const auto index : c10::irange(begin, end)) {
        choose_singular_vector_signs(
            svd_signs_of(columns_of<E>(A, index), vectors.transposed),
            columns_of<E>(vectors.U, index),
            columns_of<real_t<E>>(S, index),
            columns_of<E>(vectors.W, index));
      }
    });
  });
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
  const MatrixBatch A = input(call.A, 2, shape).transposed(call.is_wide());
  SingularVectors vectors = *call.vectors();
  if (!fits_lanes(call.A) && !is_middle(call.A)) {
    vectors.U = vectors.U.first_columns(A.cols);
  }
  choose_signs(A, input(call.S, 1, shape), vectors);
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

// See Note [Tall matrices].
void svd_of_long_matrices(
    const MatrixBatch& A,
    const Decomposition& call,
    const Tensor& info) {
  const IntArrayRef shape = batch_shape(call.A);
  const int64_t n = A.cols;
  // Lanes read a group before they write it, so R's own U can replace R.
  const Tensor R = empty_beside(call.A, with_sides(shape, {n, n}), A.dtype),
               scales = number_for_each_matrix(call.A, call.S.scalar_type());
  const MatrixBatch square = output(R, 2, shape), S = output(call.S, 1, shape);
  const auto vectors = call.vectors();
  tall_qr_stub(
      kCPU,
      TallQr{
          A,
          square,
          vectors ? std::optional(vectors->U) : std::nullopt,
          output(scales, 0, shape)});
  auto small = vectors;
  if (small) {
    small->U = square;
  }
  lanes_svd_stub(kCPU, square, S, small, output(info, 0, shape), sweep_limit());
  if (vectors) {
    choose_signs(A, S, *small);
    const MatrixBatch Q = vectors->U.first_columns(n);
    tall_product_stub(kCPU, Q, square, Q);
  }
  call.S.mul_(scales.unsqueeze(-1));
  if (!all_succeeded(info) && vectors) {
    const Tensor failed = info.unsqueeze(-1).unsqueeze(-1).ne(0);
    (call.is_wide() ? call.Vh : call.U)
        .masked_fill_(failed, std::numeric_limits<double>::quiet_NaN());
  }
}

void svd_by_kernel(
    const Problem& problem,
    Route route,
    const Decomposition& call,
    const Tensor& info) {
  const IntArrayRef shape = batch_shape(call.A);
  const MatrixBatch A = input(call.A, 2, shape).transposed(call.is_wide());
  const MatrixBatch S = output(call.S, 1, shape),
                    statuses = output(info, 0, shape);
  const auto vectors = call.vectors();
  if (route == Route::Lanes) {
    lanes_svd_stub(
        call.A.device().type(), A, S, vectors, statuses, sweep_limit());
  } else if (is_middle(call.A)) {
    tiled_svd_stub(kCPU, A, S, vectors, statuses, sweep_limit());
    if (vectors) {
      choose_signs(A, S, *vectors);
    }
  } else {
    svd_of_long_matrices(A, call, info);
  }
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
// the info -4. With MKL, Inf gives either that error or results of NaN, by the
// shape and by where it stands, so MKL itself is asked. The reference LAPACK
// may never return from Inf, so elsewhere the results are NaN.
void check_as_lapack(const Decomposition& call, const Tensor& info) {
  if (all_succeeded(info)) {
    return;
  }
  const Tensor& A = call.A;
  const Tensor infinite = A.isinf().any(-1).any(-1);
  info.masked_fill_(infinite, 0).masked_fill_(A.isnan().any(-1).any(-1), -4);
  if (AT_MKL_ENABLED() && infinite.any().item<bool>()) {
    const StockGuard stock;
    const auto decompose = [&](const Tensor& matrices) {
      at::_linalg_svd(matrices, call.full_matrices, call.U.numel() > 0);
    };
    try {
      decompose(A.index(c10::List<std::optional<Tensor>>{infinite}));
    } catch (const c10::LinAlgError&) {
      decompose(A); // This error names the matrix by its place in the batch.
    }
  }
  at::_linalg_check_errors(info, "linalg.svd", A.dim() == 2);
}

// cuSOLVER raises no error for a matrix that is not finite. Programs that skip
// a step on overflow rely on that.
void check_as_cusolver(const Tensor& A, const Tensor& info) {
  if (info.any().item<bool>()) {
    info.mul_(A.isfinite().all(-1).all(-1));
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
  if (!is_kernel(route)) {
    svd_by_library(problem, route, call);
    return true;
  }
  const Tensor info = number_for_each_matrix(A, kInt);
  svd_by_kernel(problem, route, call, info);
  if (problem.on_gpu) {
    check_as_cusolver(call.A, info);
  } else {
    check_as_lapack(call, info);
  }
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
  if (is_kernel(route)) {
    call.A = apart_from(A, {U, S, Vh, info});
    svd_by_kernel(problem, route, call, info);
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
