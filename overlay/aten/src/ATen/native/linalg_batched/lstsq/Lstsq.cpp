#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lstsq/Lstsq.h>

#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/linalg_batched/folding/FoldedCall.h>
#include <ATen/native/linalg_batched/lapack/LargeLstsq.h>
#include <ATen/native/linalg_batched/lstsq/TallLstsq.h>
#include <ATen/native/linalg_batched/qr/TallQr.h>
#include <ATen/native/linalg_batched/routing/Rescue.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_is_all_true.h>
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_lstsq.h>
#endif

#include <cctype>
#include <limits>

namespace at::native {

DEFINE_DISPATCH(lanes_lstsq_stub);

namespace batched {
namespace {

const Op& kLstsq = declare("lstsq", [](Op& op) {
  op.goes_by_area = true;
  op.lane_cost = {1.1, 1.2};
  op.cost_with_many_sides = {1.7, 3.2};
  op.fallback = Fallback::Lapack;
  op.fold.least_saving = 2000;
  // With 1,024 systems, folding runs at 0.4 of the speed of lanes for 8
  // columns, and at 1.1 for 16.
  op.fold.most_lane_columns = 12;
});

using Driver = LapackLstsqDriverType;

std::optional<Driver> find_driver(std::string name) {
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) {
    return std::tolower(c);
  });
  constexpr std::pair<const char*, Driver> kDrivers[] = {
      {"gels", Driver::Gels},
      {"gelsy", Driver::Gelsy},
      {"gelsd", Driver::Gelsd},
      {"gelss", Driver::Gelss}};
  for (const auto& [known, driver] : kDrivers) {
    if (name == known) {
      return driver;
    }
  }
  return std::nullopt;
}

// If A is broadcast, a result such as its rank has been computed once for every
// system. The op returns one for each matrix of A, so this drops the repeats.
Tensor once_a_matrix(Tensor result, const Tensor& A) {
  for (const auto d : c10::irange(A.dim() - 2)) {
    if (result.size(d) != A.size(d)) {
      result = result.narrow(d, 0, 1).clone(MemoryFormat::Contiguous);
    }
  }
  return result;
}

bool try_fold_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    const Tensor& X,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values) {
  const ScalarType real = toRealValueType(A.scalar_type());
  if (!may_fold(A, B) || !can_write(X, A, A.scalar_type()) ||
      !can_write(residuals, A, real) || !can_write(rank, A, kLong) ||
      !can_write(singular_values, A, real)) {
    return false;
  }
  const auto results = fold_lstsq(Level::Kernel, A, B, rcond, driver);
  if (results) {
    deliver(X, std::get<0>(*results));
    deliver(residuals, std::get<1>(*results));
    deliver(rank, std::get<2>(*results));
    deliver(singular_values, std::get<3>(*results));
  }
  return results.has_value();
}

} // namespace

std::optional<FourTensors> fold_lstsq(
    Level level,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver) {
  if (!may_fold(A, B)) {
    return std::nullopt;
  }
  const bool vectors = B.sizes() == batch_shape(A, 1);
  if (vectors ? !is_expanded(A) : B.dim() != A.dim()) {
    return std::nullopt;
  }
  const Tensor matrices = vectors ? B.unsqueeze(-1) : B;
  const auto sharing =
      find_sharing(kLstsq, level, A, Tensor(), matrices, /*left=*/true);
  // LAPACK scales all the columns by their largest entry, so one that is not
  // finite would spoil the other systems.
  if (!sharing || !folding_pays(*sharing) ||
      !at::_is_all_true(B.detach().sum().isfinite()).item<bool>()) {
    return std::nullopt;
  }
  const FoldedCall call(*sharing, A, Tensor(), matrices, /*on_left=*/true);
  FourTensors results;
  try {
    results = at::linalg_lstsq(call.A, call.B, rcond, driver);
  } catch (const c10::LinAlgError&) {
    if (call.A.sizes() == A.sizes()) {
      throw;
    }
    return std::nullopt; // The message counts the copies of an expanded A.
  }
  auto& [X, residuals, rank, singular_values] = results;

  // The solution is the top of a matrix that had room for B.
  X = call.unfold(X);
  const int64_t rows = std::max(A.size(-2), A.size(-1));
  auto strides = batched_matrix_contiguous_strides(
      with_sides(sharing->batch, {rows, call.k}), /*f_contig=*/true);
  if (vectors) {
    X = X.squeeze(-1);
    strides.pop_back();
  }
  X = with_strides(X, strides);
  // Which of the others are computed depends on the driver.
  if (residuals.numel() > 0) {
    residuals = with_layout(
        call.unfold(residuals.unsqueeze(-2)).squeeze(-2),
        /*column_major=*/false);
  }
  if (rank.numel() > 0) {
    rank = repeated(rank, batch_shape(A));
  }
  if (singular_values.numel() > 0) {
    singular_values = repeated(singular_values, batch_shape(A), 1);
  }
  return results;
}

std::optional<FourTensors> try_lstsq_of_vectors(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver) {
  if (policy() == Policy::Stock || A.dim() < 2 ||
      B.sym_sizes() != A.sym_sizes().slice(0, A.dim() - 1)) {
    return std::nullopt;
  }
  FourTensors results = at::linalg_lstsq(A, B.unsqueeze(-1), rcond, driver);
  std::get<0>(results) = std::get<0>(results).squeeze(-1);
  return results;
}

bool try_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver_name,
    const Tensor& solution,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values) {
  if (try_fold_lstsq(
          A,
          B,
          rcond,
          driver_name,
          solution,
          residuals,
          rank,
          singular_values)) {
    return true;
  }
  const auto driver = find_driver(std::string(driver_name.value_or("gelsy")));
  const ScalarType dtype = A.scalar_type(), real_dtype = toRealValueType(dtype);
  if (!driver || A.dim() < 2 || B.scalar_type() != dtype ||
      !c10::canCast(dtype, solution.scalar_type()) ||
      !c10::canCast(real_dtype, residuals.scalar_type()) ||
      !c10::canCast(kLong, rank.scalar_type()) ||
      !c10::canCast(real_dtype, singular_values.scalar_type())) {
    return false;
  }
  const int B_rank = B.dim() > 0 && linalg_solve_is_vector_rhs(A, B) ? 1 : 2;
  const int64_t m = A.size(-2), n = A.size(-1);
  const auto shape = B.dim() - B_rank == A.dim() - 2 && B.size(-B_rank) == m
      ? common_batch(batch_shape(A), batch_shape(B, B_rank))
      : std::nullopt;
  if (!shape) {
    return false;
  }
  const int64_t k = B_rank == 1 ? 1 : B.size(-1);
  const bool by_svd = driver == Driver::Gelsd || driver == Driver::Gelss;
  // Without a right-hand side gelsd raises, and MKL's gelss can crash. They get
  // a column of zeros, for the sake of A's rank and singular values.
  if (by_svd && k == 0 && A.numel() > 0 && B.is_cpu() &&
      policy() != Policy::Stock) {
    const auto [X, squares, ranks, values] = at::linalg_lstsq(
        A, B.new_zeros(with_sides(*shape, {m, 1})), rcond, driver_name);
    deliver(solution, X.narrow(-1, 0, 0));
    deliver(residuals, squares.narrow(-1, 0, 0));
    deliver(rank, ranks);
    deliver(singular_values, values);
    return true;
  }
  Problem problem =
      problem_of(kLstsq, {A, B}, {solution, residuals, rank, singular_values});
  problem.batch = c10::multiply_integers(*shape);
  problem.right_hand_sides = k;
  problem.tiling = tall_tiling(problem);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }

  const auto make = [&](std::initializer_list<int64_t> sides,
                        ScalarType type,
                        bool wanted = true) -> Tensor {
    return at::detail::empty_cpu(
        wanted ? with_sides(*shape, sides) : DimVector{0}, type);
  };
  const bool has_residuals = m > n && driver != Driver::Gelsy;
  const Tensor X = (B_rank == 1 ? make({std::max(m, n)}, dtype)
                                : make({k, std::max(m, n)}, dtype).mT())
                       .narrow(-B_rank, 0, n);
  const Tensor ranks = make({}, kInt), info = make({}, kInt),
               squares = make({k}, real_dtype, has_residuals),
               values = make({std::min(m, n)}, real_dtype, by_svd);
  const double epsilon = real_dtype == kFloat
      ? std::numeric_limits<float>::epsilon()
      : std::numeric_limits<double>::epsilon();
  const LeastSquares job{
      *driver,
      rcond.value_or(epsilon * std::max(m, n)),
      input(B, B_rank, *shape),
      output(X, B_rank, *shape),
      output(ranks, 0, *shape),
      output(info, 0, *shape),
      has_residuals ? std::optional(output(squares, 1, *shape).transposed())
                    : std::nullopt,
      by_svd ? std::optional(output(values, 1, *shape)) : std::nullopt};
  const MatrixBatch matrices = input(A, 2, *shape);
  if (route != Route::Lapack) {
    if (route == Route::Tiled) {
      lstsq_in_tiles(matrices, job);
    } else {
      lanes_lstsq_stub(kCPU, matrices, job, sweep_limit());
    }
    rescue(
        problem,
        info,
        [&](int64_t, int) { return by_svd; },
        [&](const BatchElement& one) {
          lstsq_lapack_one(matrices, job, one.index);
        });
  } else {
    lstsq_lapack(matrices, job, flops(problem) * (by_svd ? 10 : 2));
  }
  const Tensor A_info = once_a_matrix(info, A);
  at::_linalg_check_errors(A_info, "torch.linalg.lstsq", A_info.numel() <= 1);

  // gelsd and gelss give residuals only if every matrix has full rank.
  const int* const found = ranks.const_data_ptr<int>();
  const bool all_full = !by_svd ||
      std::all_of(found, found + ranks.numel(), [n](int r) { return r == n; });
  deliver(solution, X);
  const Tensor none;
  deliver(residuals, has_residuals && all_full ? squares : none);
  deliver(
      rank, driver != Driver::Gels ? once_a_matrix(ranks, A).to(kLong) : none);
  deliver(singular_values, by_svd ? once_a_matrix(values, A) : none);
  return true;
}

} // namespace batched
} // namespace at::native
