#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/Recording.h>
#include <ATen/native/linalg_batched/Threads.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <c10/util/StringUtil.h>

#include <atomic>
#include <optional>
#include <utility>

namespace at::native::batched {
namespace {

Switch<Policy> current_policy{Policy::Auto};
std::atomic<int64_t> current_sweep_limit{kSweepsForEachValue};
std::atomic<const GpuBackend*> current_gpu_backend{nullptr};
std::atomic<RouteObserver> route_observer{nullptr};
struct Trace {
  std::vector<std::string> major, minor;
};
thread_local std::optional<Trace> trace;
thread_local int stock_guards = 0;

struct Decision {
  Route route;
  const char* reason;
  int64_t threshold = 0;
};

// It is never destroyed, because threads may still run ops as the process ends.
std::list<Op>& registry() {
  static auto* const ops = new std::list<Op>;
  return *ops;
}

Route route_without_lanes(const Problem& problem, Policy policy) {
  if (problem.without_lanes) {
    return *problem.without_lanes;
  }
  if (problem.op->fallback == Fallback::Lapack) {
    return AT_BUILD_WITH_LAPACK() ? Route::Lapack : Route::Stock;
  }
  if (problem.op->fallback == Fallback::OwnKernel || problem.batch < 2) {
    return Route::Stock;
  }
  const bool pays = is_worth_threads(
      lapack_calls(problem.batch, flops(problem), own_threads(problem)));
  return pays || policy == Policy::Lapack ? Route::Lapack : Route::Stock;
}

Decision decide_on_gpu(const Problem& problem, Policy policy) {
  const GpuBackend* const backend = gpu_backend();
  if (!backend) {
    return {Route::Stock, "the GPU kernels are not loaded"};
  }
  if (policy == Policy::Lapack) {
    return {Route::Stock, "the route is forced"};
  }
  const char* obstacle = backend->find_obstacle(problem);
  return obstacle ? Decision{Route::Stock, obstacle}
                  : Decision{Route::Lanes, "the GPU kernels take this size"};
}

// Says why neither lanes nor tiles take a problem that does not fit lanes.
Decision beyond_lanes(const Problem& problem, Route route) {
  const Op& op = *problem.op;
  const bool has_tiles = problem.tiling != Tiling::Unable;
  if (!op.has_lanes()) {
    return {
        route,
        has_tiles ? "tiles do not win at this shape"
                  : "no tiled kernel takes this shape and dtype"};
  }
  if (op.goes_by_area && size_of(problem) > kMaxLaneSize) {
    return {
        route,
        has_tiles ? "tiles do not win at this shape, and lanes take a number "
                    "of entries up to "
                  : "no tiled kernel takes this shape and dtype, and lanes "
                    "take a number of entries up to ",
        kMaxLaneSize * kMaxLaneSize};
  }
  return {
      route,
      has_tiles ? "tiles do not win at this shape, and lanes take sides up to "
                : "no tiled kernel takes this shape and dtype, and lanes take "
                  "sides up to ",
      op.goes_by_area ? op.longest_side
                      : std::min<int64_t>(op.longest_side, kMaxLaneSize)};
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
  Route otherwise = route_without_lanes(problem, policy);
  if (!AT_BATCHED_LANES_ENABLED()) {
    return {otherwise, "this compiler cannot build the lane kernels"};
  }
  if (problem.tiling != Tiling::Unable && policy != Policy::Lapack) {
    if (policy == Policy::Tiled) {
      return {Route::Tiled, "the route is forced"};
    }
    if (policy == Policy::Auto && problem.tiling == Tiling::BeatsLanes) {
      return {Route::Tiled, "tiles win at this shape"};
    }
    if (policy == Policy::Lanes || problem.tiling != Tiling::Slow) {
      otherwise = Route::Tiled;
    }
  }
  const bool fits_lanes = problem.op->has_lanes() &&
      std::max(problem.rows, problem.cols) <= problem.op->longest_side &&
      size_of(problem) <= kMaxLaneSize;
  if (!fits_lanes && otherwise == Route::Tiled) {
    return {
        otherwise,
        policy == Policy::Auto ? "tiles win at this shape"
                               : "the route is forced"};
  }
  if (!fits_lanes && policy != Policy::Lapack) {
    return beyond_lanes(problem, otherwise);
  }
  if (policy == Policy::Lanes || policy == Policy::Lapack) {
    return {
        policy == Policy::Lanes ? Route::Lanes : otherwise,
        "the route is forced"};
  }
  const int64_t smallest = smallest_batch(problem);
  if (smallest == kNever) {
    return {otherwise, "lanes do not win at this size"};
  }
  return {
      problem.batch >= smallest ? Route::Lanes : otherwise,
      "at this size lanes win from a batch of ",
      smallest};
}

} // namespace

const Op& declare(const char* name, void (*describe)(Op&)) {
  Op& op = registry().emplace_back();
  op.name = name;
  describe(op);
  return op;
}

const std::list<Op>& declared_ops() {
  return registry();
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
  const auto route = static_cast<int>(chosen);
  problem.op->calls_by_route[route].fetch_add(1, std::memory_order_relaxed);
  if (const auto observer = route_observer.load(std::memory_order_relaxed)) {
    observer(problem, chosen, reason, threshold);
  }
  if (C10_UNLIKELY(trace)) {
    auto& words = problem.op->is_minor ? trace->minor : trace->major;
    words.insert(
        words.end(),
        {problem.op->name,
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

void set_gpu_backend(const GpuBackend* backend) {
  current_gpu_backend = backend;
}

const GpuBackend* gpu_backend() {
  return current_gpu_backend.load();
}

Policy policy() {
  return stock_guards ? Policy::Stock : current_policy.get();
}

Policy set_policy(Policy next) {
  return current_policy.set(next);
}

bool switched_off() {
  return current_policy.get() == Policy::Stock;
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

void set_route_observer(RouteObserver observer) {
  route_observer = observer;
}

void start_trace() {
  trace.emplace();
}

std::vector<std::string> stop_trace() {
  Trace done = std::exchange(trace, std::nullopt).value_or(Trace{});
  return std::move(done.major.empty() ? done.minor : done.major);
}

} // namespace at::native::batched
