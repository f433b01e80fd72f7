// torch.ops.batched_linalg: see Note [Batched linalg routes].
#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <c10/util/irange.h>
#include <torch/library.h>

#include <algorithm>
#include <iterator>

namespace at::native::batched {
namespace {

std::string set_policy_by_name(const std::string& name) {
  const auto* found =
      std::find(std::begin(kPolicyNames), std::end(kPolicyNames), name);
  TORCH_CHECK_VALUE(
      found != std::end(kPolicyNames),
      "Expected the policy auto, lanes, tiled, lapack or stock, but got ",
      name);
  return kPolicyNames[static_cast<int>(
      set_policy(static_cast<Policy>(found - kPolicyNames)))];
}

// Calls so far, under keys such as "solve.lanes".
c10::Dict<std::string, int64_t> route_counts() {
  c10::Dict<std::string, int64_t> counts;
  for (const Op& op : declared_ops()) {
    for (const auto route : c10::irange(std::size(kRouteNames))) {
      if (static_cast<Route>(route) == Route::Lanes && !op.has_lanes()) {
        continue;
      }
      counts.insert(
          c10::str(op.name, ".", kRouteNames[route]),
          op.calls_by_route[route].load());
    }
  }
  return counts;
}

// The batch from which an op would take lanes if it declared this cost. The
// benchmark fits the costs with it.
int64_t smallest_batch_at_cost(
    const std::string& name,
    double cost,
    ScalarType dtype,
    int64_t rows,
    int64_t cols) {
  const auto& ops = declared_ops();
  const auto op = std::find_if(ops.begin(), ops.end(), [&](const Op& other) {
    return other.name == name;
  });
  TORCH_CHECK_VALUE(op != ops.end(), "There is no batched op named ", name);
  TORCH_CHECK_VALUE(
      cost >= 0 && rows > 0 && cols > 0,
      "Expected a cost from 0 and sides from 1");
  return smallest_batch(
      {&*op, dtype, /*batch=*/1, rows, cols},
      {cost, cost, /*fewest=*/1, op->lane_cost.growth});
}

TORCH_LIBRARY(batched_linalg, m) {
  m.def("set_policy(str policy) -> str", &set_policy_by_name);
  m.def("policy() -> str", []() -> std::string {
    return kPolicyNames[static_cast<int>(policy())];
  });
  m.def("set_sweep_limit(int sweeps) -> int", &set_sweep_limit);
  m.def("route_counts() -> Dict(str, int)", &route_counts);
  m.def(
      "smallest_batch(str op, float cost, ScalarType dtype, int rows, int "
      "cols) -> int",
      &smallest_batch_at_cost);
  m.def("start_trace() -> ()", &start_trace);
  m.def("stop_trace() -> str[]", &stop_trace);
}

} // namespace
} // namespace at::native::batched
