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
      "Expected the policy auto, lanes, lapack or stock, but got ",
      name);
  return kPolicyNames[static_cast<int>(
      set_policy(static_cast<Policy>(found - kPolicyNames)))];
}

// Calls so far, under keys such as "solve.lanes".
c10::Dict<std::string, int64_t> route_counts() {
  c10::Dict<std::string, int64_t> counts;
  for (const auto op : c10::irange(std::size(kOpNames))) {
    for (const auto route : c10::irange(std::size(kRouteNames))) {
      counts.insert(
          c10::str(kOpNames[op], ".", kRouteNames[route]),
          route_count(static_cast<Op>(op), static_cast<Route>(route)));
    }
  }
  return counts;
}

TORCH_LIBRARY(batched_linalg, m) {
  m.def("set_policy(str policy) -> str", &set_policy_by_name);
  m.def("set_sweep_limit(int sweeps) -> int", &set_sweep_limit);
  m.def("route_counts() -> Dict(str, int)", &route_counts);
  m.def("start_trace() -> ()", &start_trace);
  m.def("stop_trace() -> str[]", &stop_trace);
}

} // namespace
} // namespace at::native::batched
