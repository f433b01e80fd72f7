#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <ATen/Config.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/native/linalg_batched/lapack/Threads.h>
#include <ATen/native/BatchedThresholds.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>

namespace at::native::batched {
namespace {

std::atomic<Policy> current_policy{Policy::Auto};
std::atomic<int64_t> counts[std::size(kOpNames)][std::size(kRouteNames)];
std::atomic<int64_t> current_sweep_limit{kSweepsForEachValue};
std::atomic<GpuRouter> gpu_router{nullptr};
thread_local std::optional<std::vector<std::string>> trace;
thread_local int stock_guards = 0;

struct Decision {
  Route route;
  const char* reason;
  int64_t threshold = 0;
};

bool has_mkl_on_intel() {
#if AT_MKL_ENABLED() && AT_BATCHED_LANES_ENABLED()
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

int64_t smallest_batch(const Problem& problem, int64_t size) {
  static const int isa = [] {
    const std::string name = at::get_cpu_capability();
    return name == "AVX512" ? 0 : name == "AVX2" ? 1 : 2;
  }();
  const auto tier =
      std::lower_bound(std::begin(kSizeTiers), std::end(kSizeTiers), size) -
      kSizeTiers;
  const int dtype = dtype_index(problem.dtype);
  if (problem.op == Op::Bmm && size > kLargestProductOnIntel[dtype] &&
      has_mkl_on_intel()) {
    return kNever;
  }
  // lu shares the row of lu_factor, so that the two agree bit for bit.
  const int row = static_cast<int>(problem.op) - (problem.op >= Op::Lu ? 1 : 0);
  const int16_t for_op = std::max<int16_t>(
      kSmallestBatch[isa][row][dtype][tier],
      problem.op <= Op::Solve && problem.dtype == kFloat ? kFewestFloatSystems
                                                         : 1);
  const int16_t for_many =
      kSmallestBatch[isa][kManyRightHandSides + (problem.op > Op::Slogdet)]
                    [dtype][tier];
  if (problem.right_hand_sides > kMostMeasuredRightHandSides) {
    return std::max({for_op, for_many, kTwoFullGroups});
  }
  return problem.right_hand_sides > 2 ? std::max(for_op, for_many) : for_op;
}

Route route_without_lanes(const Problem& problem, Policy policy) {
  // Below this, the op's own kernel is done before threads have their shares.
  constexpr double kFlopsToShare = 4e5, kFlopsPerCall = 1e3;
  if (problem.op == Op::LuFactor && !problem.pivot) {
    return Route::Blocked;
  }
  // At these sizes MKL's geqrf on its own threads is up to 20% faster than its
  // serial one on ours:
  //   aten-overlay bench --ops geqrf --sizes 100 150 200 256 --batches 2 9
  const int64_t side = std::min(problem.rows, problem.cols);
  if (AT_MKL_ENABLED() && problem.op == Op::Geqrf && policy == Policy::Auto &&
      128 <= side && side <= 224) {
    return Route::Stock;
  }
  switch (problem.op) {
    case Op::LuFactor:
    case Op::LuSolve:
    case Op::Lstsq:
      return AT_BUILD_WITH_LAPACK() ? Route::Lapack : Route::Stock;
    case Op::Lu: // These five are made of calls to the first two.
    case Op::Solve:
    case Op::Inv:
    case Op::Det:
    case Op::Slogdet:
    case Op::Bmm:
      return Route::Stock;
    default:
      return problem.batch > 1 &&
              (policy == Policy::Lapack ||
               (problem.batch * (flops(problem) + kFlopsPerCall) >=
                    kFlopsToShare &&
                at::get_num_threads() > 1))
          ? Route::Lapack
          : Route::Stock;
  }
}

// Reflectors take any shape that fits in scratch memory.
bool goes_by_area(Op op) {
  return Op::Qr <= op && op <= Op::Svdvals;
}

// The side of the square matrix that the problem is routed as.
int64_t size_of(const Problem& problem) {
  return goes_by_area(problem.op)
      ? static_cast<int64_t>(
            std::ceil(std::sqrt(1.0 * problem.rows * problem.cols)))
      : std::max(problem.rows, problem.cols);
}

Decision decide_on_gpu(const Problem& problem, Policy policy) {
  const GpuRouter router = gpu_router.load();
  if (!router) {
    return {Route::Stock, "the GPU kernels are not loaded"};
  }
  if (policy == Policy::Lapack) {
    return {Route::Stock, "the route is forced"};
  }
  const char* obstacle = router(problem);
  return obstacle ? Decision{Route::Stock, obstacle}
                  : Decision{Route::Lanes, "the GPU kernels take this size"};
}

Decision decide(const Problem& problem) {
  const Policy policy = batched::policy();
  if (policy == Policy::Stock) {
    return {Route::Stock, "batched routes are switched off"};
  }
  if (problem.obstacle) {
    return {Route::Stock, problem.obstacle};
  }
  if (problem.on_gpu) {
    return decide_on_gpu(problem, policy);
  }
  const Route otherwise = route_without_lanes(problem, policy);
  const int64_t size = size_of(problem);
  if (!AT_BATCHED_LANES_ENABLED()) {
    return {otherwise, "this compiler cannot build the lane kernels"};
  }
  if (size > kMaxLaneSize) {
    return goes_by_area(problem.op)
        ? Decision{otherwise, "lanes take a number of entries up to ", kMaxLaneSize * kMaxLaneSize}
        : Decision{otherwise, "lanes take sides up to ", kMaxLaneSize};
  }
  if (policy != Policy::Auto) {
    return {
        policy == Policy::Lanes ? Route::Lanes : otherwise,
        "the route is forced"};
  }
  const int64_t smallest = smallest_batch(problem, size);
  if (smallest == kNever) {
    return {otherwise, "lanes do not win at this size"};
  }
  return {
      problem.batch >= smallest ? Route::Lanes : otherwise,
      "at this size lanes win from a batch of ",
      smallest};
}

} // namespace

double flops(const Problem& problem) {
  const bool solves = problem.op == Op::LuSolve ||
      problem.op == Op::CholeskySolve || problem.op == Op::SolveTriangular ||
      problem.op == Op::Ormqr;
  const bool iterates = Op::Eigh <= problem.op && problem.op <= Op::Svdvals;
  const double depth = 2.0 * problem.right_hand_sides +
      (solves ? 0 : std::min(problem.rows, problem.cols));
  return (isComplexType(problem.dtype) ? 4.0 : 1.0) * (iterates ? 10 : 1) *
      problem.rows * problem.cols * depth;
}

void record_route(
    const Problem& problem,
    Route chosen,
    const char* reason,
    int64_t threshold) {
  if (stock_guards) {
    return;
  }
  if (chosen != Route::Stock) {
    protect_forks();
  }
  const auto op = static_cast<int>(problem.op);
  const auto route = static_cast<int>(chosen);
  counts[op][route].fetch_add(1, std::memory_order_relaxed);
  if (C10_UNLIKELY(trace)) {
    trace->insert(
        trace->end(),
        {kOpNames[op],
         kRouteNames[route],
         c10::str(
             "a batch of ",
             problem.batch,
             ", ",
             problem.rows,
             "x",
             problem.cols,
             ": ",
             reason,
             threshold ? std::to_string(threshold) : "")});
  }
}

Route choose_route(const Problem& problem) {
  const Decision decision = decide(problem);
  record_route(problem, decision.route, decision.reason, decision.threshold);
  return decision.route;
}

bool choose_lanes(const Problem& problem) {
  return peek_route(problem) == Route::Lanes &&
      choose_route(problem) == Route::Lanes;
}

Route peek_route(const Problem& problem) {
  return decide(problem).route;
}

void set_gpu_router(GpuRouter router) {
  gpu_router = router;
}

Policy policy() {
  return stock_guards ? Policy::Stock
                      : current_policy.load(std::memory_order_relaxed);
}

Policy set_policy(Policy next) {
  return current_policy.exchange(next);
}

bool switched_off() {
  return current_policy.load(std::memory_order_relaxed) == Policy::Stock;
}

int64_t sweep_limit() {
  return current_sweep_limit.load(std::memory_order_relaxed);
}

int64_t set_sweep_limit(int64_t sweeps) {
  TORCH_CHECK_VALUE(
      0 <= sweeps && sweeps <= kSweepsForEachValue,
      "Expected a sweep limit from 0 to ",
      kSweepsForEachValue,
      ", but got ",
      sweeps);
  return current_sweep_limit.exchange(sweeps);
}

StockGuard::StockGuard() {
  ++stock_guards;
}

StockGuard::~StockGuard() {
  --stock_guards;
}

int64_t route_count(Op op, Route route) {
  return counts[static_cast<int>(op)][static_cast<int>(route)];
}

void start_trace() {
  trace.emplace();
}

std::vector<std::string> stop_trace() {
  return std::exchange(trace, std::nullopt)
      .value_or(std::vector<std::string>{});
}

} // namespace at::native::batched
