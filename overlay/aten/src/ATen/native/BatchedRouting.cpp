#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/BatchedRouting.h>

#include <ATen/Config.h>
#include <ATen/Version.h>
#include <ATen/native/BatchedThresholds.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <optional>
#include <utility>

namespace at::native::batched {
namespace {

std::atomic<Policy> current_policy{Policy::Auto};
std::atomic<int64_t> counts[std::size(kOpNames)][std::size(kRouteNames)];
thread_local std::optional<std::vector<std::string>> trace;

struct Decision {
  Route route;
  const char* reason;
  int64_t threshold = 0;
};

// The place of a dtype in kSmallestBatch, or -1.
int dtype_index(ScalarType dtype) {
  constexpr ScalarType kDtypes[] = {
      kFloat, kDouble, kComplexFloat, kComplexDouble};
  const auto* found = std::find(std::begin(kDtypes), std::end(kDtypes), dtype);
  return found == std::end(kDtypes) ? -1 : static_cast<int>(found - kDtypes);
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
  // lu shares the row of lu_factor, so that the two agree bit for bit.
  const int row = static_cast<int>(problem.op) - (problem.op >= Op::Lu ? 1 : 0);
  const int16_t for_op = kSmallestBatch[isa][row][dtype][tier];
  const int16_t for_many =
      kSmallestBatch[isa][kManyRightHandSides][dtype][tier];
  return problem.right_hand_sides > 2 ? std::max(for_op, for_many) : for_op;
}

// lu_factor and lu_solve have routes for any size. The kernels of the other ops
// are made of calls to these two.
Route route_without_lanes(const Problem& problem) {
  if (problem.op == Op::LuFactor && !problem.pivot) {
    return Route::Blocked;
  }
  const bool basic = problem.op == Op::LuFactor || problem.op == Op::LuSolve;
  return basic && AT_BUILD_WITH_LAPACK() ? Route::Lapack : Route::Stock;
}

Decision decide(const Problem& problem) {
  const Policy policy = batched::policy();
  if (policy == Policy::Stock) {
    return {Route::Stock, "batched routes are switched off"};
  }
  if (problem.obstacle) {
    return {Route::Stock, problem.obstacle};
  }
  if (dtype_index(problem.dtype) < 0) {
    return {Route::Stock, "there is no kernel for this dtype"};
  }
  const Route otherwise = route_without_lanes(problem);
  const int64_t size = std::max(problem.rows, problem.cols);
  if (!AT_BATCHED_LANES_ENABLED()) {
    return {otherwise, "this compiler cannot build the lane kernels"};
  }
  if (size > kMaxLaneSize) {
    return {otherwise, "lanes take sides up to ", kMaxLaneSize};
  }
  if (policy != Policy::Auto) {
    return {
        policy == Policy::Lanes ? Route::Lanes : otherwise,
        "the route is forced"};
  }
  const int64_t smallest = smallest_batch(problem, size);
  if (smallest == kNever) {
    return {otherwise, "LAPACK is as fast as lanes at this size"};
  }
  return {
      problem.batch >= smallest ? Route::Lanes : otherwise,
      "at this size lanes win from a batch of ",
      smallest};
}

} // namespace

void record_route(
    const Problem& problem,
    Route chosen,
    const char* reason,
    int64_t threshold) {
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

Route peek_route(const Problem& problem) {
  return decide(problem).route;
}

Policy policy() {
  return current_policy.load(std::memory_order_relaxed);
}

Policy set_policy(Policy next) {
  return current_policy.exchange(next);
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
