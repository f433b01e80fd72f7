#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/CostModel.h>

#include <ATen/Config.h>
#include <ATen/Version.h>
#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/Workload.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace at::native::batched {
namespace {

// These were fitted on two cores of an AMD EPYC, against MKL. They leave a
// margin of 15% for machines on which LAPACK does better.
struct InstructionSet {
  // W of Note [The cost model] for single precision. It is below the number of
  // lanes where the instructions for masks and shuffles are weak.
  double width;
  // The time of a group, where AVX-512 takes 1.
  double group_time;
};
constexpr InstructionSet kAvx512{16, 1}, kAvx2{6.5, 0.58}, kPortable{2.8, 0.57};
// LAPACK is slower in double precision, while a group takes the same time.
constexpr double kDoublePrecisionCost = 0.72;
constexpr double kSideOfDeclaredCosts = 16;

const InstructionSet& instruction_set() {
  static const InstructionSet chosen = [] {
    const std::string name = at::get_cpu_capability();
    return name == "AVX512" ? kAvx512 : name == "AVX2" ? kAvx2 : kPortable;
  }();
  return chosen;
}

} // namespace

bool has_mkl_on_intel() {
#if AT_MKL_ENABLED() && AT_BATCHED_LANES_ENABLED()
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

double flops(const Problem& problem) {
  const double depth = 2.0 * problem.right_hand_sides +
      problem.op->passes * std::min(problem.rows, problem.cols);
  return (isComplexType(problem.dtype) ? 4.0 : 1.0) * problem.rows *
      problem.cols * depth;
}

int64_t own_threads(const Problem& problem) {
  const int64_t sides = problem.right_hand_sides;
  return threads_for_elements(
      problem.batch * problem.rows * (sides > 0 ? sides : problem.cols));
}

int64_t size_of(const Problem& problem) {
  return problem.op->goes_by_area
      ? static_cast<int64_t>(
            std::ceil(std::sqrt(1.0 * problem.rows * problem.cols)))
      : std::max(problem.rows, problem.cols);
}

int64_t smallest_batch(const Problem& problem, const LaneCost& cost) {
  const InstructionSet& isa = instruction_set();
  const bool is_double = toRealValueType(problem.dtype) == kDouble;
  const double width = is_double ? isa.width / 2 : isa.width;
  const double side = size_of(problem) / kSideOfDeclaredCosts;
  const double r = (isComplexType(problem.dtype) ? cost.complex : cost.real) *
      (cost.growth == 1 ? side : std::pow(side, cost.growth)) * isa.group_time *
      (is_double ? kDoublePrecisionCost : 1);
  if (r >= width) {
    return kNever;
  }
  return std::max(
      cost.fewest, static_cast<int64_t>(std::ceil(r / (1 - r / width))));
}

int64_t smallest_batch(const Problem& problem) {
  // With this many right-hand sides, as in a folded call, the overhead of a
  // LAPACK call no longer counts. Lanes then have to be full on two threads.
  constexpr int64_t kVeryManySides = 512, kTwoFullGroups = 32;
  const Op& op = *problem.op;
  const int64_t sides = problem.right_hand_sides;
  return std::max(
      {smallest_batch(problem, op.lane_cost),
       sides > 2 ? smallest_batch(problem, op.cost_with_many_sides) : 1,
       sides > kVeryManySides ? kTwoFullGroups : 1,
       op.least_batch ? op.least_batch(problem) : 1});
}

} // namespace at::native::batched
