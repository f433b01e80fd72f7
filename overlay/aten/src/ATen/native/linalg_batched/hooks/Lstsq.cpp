#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Lstsq.h>

#include <ATen/native/linalg_batched/hooks/Rescue.h>
#include <ATen/native/LinearAlgebraUtils.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_lstsq.h>
#endif

#include <cctype>
#include <limits>

namespace at::native {

DEFINE_DISPATCH(lanes_lstsq_stub);

namespace batched {
namespace {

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

// Of a result for each system, that for each matrix of A.
Tensor once_a_matrix(Tensor result, const Tensor& A) {
  for (const auto d : c10::irange(A.dim() - 2)) {
    if (result.size(d) != A.size(d)) {
      result = result.narrow(d, 0, 1).clone(MemoryFormat::Contiguous);
    }
  }
  return result;
}

} // namespace

bool try_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver_name,
    const Tensor& solution,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values) {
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
  Problem problem = problem_of(
      Op::Lstsq, {A, B}, {solution, residuals, rank, singular_values});
  problem.batch = c10::multiply_integers(*shape);
  problem.right_hand_sides = k;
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
  if (route == Route::Lanes) {
    lanes_lstsq_stub(kCPU, matrices, job);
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

  // The drivers that find a rank give residuals only if every matrix has all of
  // it.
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
