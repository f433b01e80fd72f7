#pragma once

#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/routing/CostModel.h>
#include <ATen/native/linalg_batched/routing/Op.h>

#include <cstdint>
#include <string>
#include <vector>

// Note [Batched linalg routes]
// An op's structured kernel first offers the call to a batched::try_ function,
// which asks choose_route() and returns false if the rest of the kernel is to
// run. Whether a call takes lanes depends on the op, the dtype, the shapes, the
// device and the processor, and never on values or on the number of threads.
//
// Python reaches the controls below as torch.ops.batched_linalg.

namespace at::native::batched {

// LAPACK's limit on the sweeps of eigh and svd.
constexpr int64_t kSweepsForEachValue = 30;

// Lanes forces them wherever they can run, and tiles elsewhere. Tiled forces
// tiles wherever they can run. Lapack forbids both, and Stock turns every route
// off.
enum class Policy { Auto, Lanes, Lapack, Stock, Tiled };
constexpr const char* kPolicyNames[] =
    {"auto", "lanes", "lapack", "stock", "tiled"};

// Chooses the route of a call, and counts and traces it.
Route choose_route(const Problem& problem);

// Whether the call takes lanes. Any other choice is not recorded, because the
// caller then passes the call on to a hook, which chooses again.
bool choose_lanes(const Problem& problem);

// Chooses the route of a call, but neither counts nor traces it.
Route peek_route(const Problem& problem);

// Counts and traces a choice that the caller has made. A threshold other than
// zero is printed after the reason.
void record_route(
    const Problem& problem,
    Route route,
    const char* reason,
    int64_t threshold = 0);

// The library that has the GPU's kernels sets this as it loads.
struct GpuBackend {
  // Says why a problem cannot take lanes, or returns null.
  const char* (*find_obstacle)(const Problem&);
  // Whether the host may wait for the device, which it may not while a graph is
  // being captured.
  bool (*may_wait)();
  // Whether the kernels have been tested on this kind of device.
  bool is_proven;
};
TORCH_API void set_gpu_backend(const GpuBackend* backend);
// It is null until then.
TORCH_API const GpuBackend* gpu_backend();

TORCH_API Policy policy();

// Whether tiled kernels are to take even those calls that they make no faster.
inline bool forces_tiles() {
  const Policy now = policy();
  return now == Policy::Tiled || now == Policy::Lanes;
}

// Sets the policy of the whole process, and returns the one that held before.
Policy set_policy(Policy next);

// Whether the policy of the process is Stock. A StockGuard does not change
// this.
bool switched_off();

// The sweeps that lanes may take for each value. Tests lower it to
// see a matrix rescued. The setter returns the limit that held before.
int64_t sweep_limit();
int64_t set_sweep_limit(int64_t sweeps);

// Turns every route off for this thread, and records none, until it is
// destroyed.
class StockGuard {
 public:
  StockGuard();
  StockGuard(const StockGuard&) = delete;
  StockGuard& operator=(const StockGuard&) = delete;
  ~StockGuard();
};

// While a thread traces, each of its decisions leaves three strings: the op,
// the route and the reason.
void start_trace();
std::vector<std::string> stop_trace();

// An observer is told of every thread's decisions, with the arguments of
// record_route().
using RouteObserver = void (*)(const Problem&, Route, const char*, int64_t);
void set_route_observer(RouteObserver observer);

} // namespace at::native::batched
