#pragma once

#include <c10/core/ScalarType.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

// The lane kernels are written in the vector extension of GCC and Clang.
#if defined(__GNUC__)
#define AT_BATCHED_LANES_ENABLED() 1
#else
#define AT_BATCHED_LANES_ENABLED() 0
#endif

// Note [Batched linalg routes]
// An op's structured kernel first offers the call to a batched::try_ function,
// which asks choose_route() and returns false if the rest of the kernel is to
// run. Whether a call takes lanes depends on the op, the dtype, the shapes, the
// device and the processor, and never on values or on the number of threads.
//
// Python reaches the controls below as torch.ops.batched_linalg.

namespace at::native::batched {

constexpr int64_t kMaxLaneSize = 64;
constexpr int kMaxGpuBatchDims = 6;
// LAPACK's limit on the sweeps of eigh and svd.
constexpr int64_t kSweepsForEachValue = 30;

enum class Op {
  LuFactor,
  Lu,
  LuSolve,
  Solve,
  Inv,
  Det,
  Slogdet,
  Cholesky,
  CholeskySolve,
  CholeskyInverse,
  SolveTriangular,
  Qr,
  Geqrf,
  HouseholderProduct,
  Ormqr,
  Lstsq,
  Eigh,
  Eigvalsh,
  Svd,
  Svdvals,
  Bmm,
  LdlSolve
};
constexpr const char* kOpNames[] = {
    "lu_factor",
    "lu",
    "lu_solve",
    "solve",
    "inv",
    "det",
    "slogdet",
    "cholesky",
    "cholesky_solve",
    "cholesky_inverse",
    "solve_triangular",
    "qr",
    "geqrf",
    "householder_product",
    "ormqr",
    "lstsq",
    "eigh",
    "eigvalsh",
    "svd",
    "svdvals",
    "bmm",
    "ldl_solve"};

enum class Route {
  Stock, // the rest of the op's own kernel
  Lanes, // one matrix to a SIMD lane, or to some threads of a GPU
  Lapack, // one LAPACK call a matrix, spread over threads
  Blocked, // LU without pivoting, by matrix products
  Folded, // a batch that shares its matrix, as more right-hand sides
  Rescued, // one matrix, from its lane to LAPACK: Note [Rescuing a matrix]
};
constexpr const char* kRouteNames[] =
    {"stock", "lanes", "lapack", "blocked", "folded", "rescued"};

// Lanes forces them wherever they can run, Lapack forbids them, and Stock turns
// every route off.
enum class Policy { Auto, Lanes, Lapack, Stock };
constexpr const char* kPolicyNames[] = {"auto", "lanes", "lapack", "stock"};

// The place of a dtype among those that have kernels, or -1.
inline int dtype_index(ScalarType dtype) {
  constexpr ScalarType kDtypes[] = {
      kFloat, kDouble, kComplexFloat, kComplexDouble};
  const auto* found = std::find(std::begin(kDtypes), std::end(kDtypes), dtype);
  return found == std::end(kDtypes) ? -1 : static_cast<int>(found - kDtypes);
}

struct Problem {
  Op op;
  ScalarType dtype;
  int64_t batch, rows, cols;
  int64_t right_hand_sides = 0;
  bool pivot = true;
  bool on_gpu = false;
  // Why the call has to stay with the op's own kernel, if it has to.
  const char* obstacle = nullptr;
};

// A rough count of the operations on one matrix of the problem.
double flops(const Problem& problem);

// Chooses the route of a call, and counts and traces it.
Route choose_route(const Problem& problem);

// Whether that route is lanes. Any other is not recorded: it is for a caller
// that then passes the call on to a hook, which chooses again.
bool choose_lanes(const Problem& problem);

// The same choice, with no record of it.
Route peek_route(const Problem& problem);

// Counts and traces a choice that the caller has made. A threshold other than
// zero is printed after the reason.
void record_route(
    const Problem& problem,
    Route route,
    const char* reason,
    int64_t threshold = 0);

// Says why a problem on a GPU cannot take lanes, or returns null. The library
// that has the GPU's kernels sets it as it loads.
using GpuRouter = const char* (*)(const Problem&);
TORCH_API void set_gpu_router(GpuRouter router);

TORCH_API Policy policy();

// For the whole process. Returns the policy that held before.
Policy set_policy(Policy next);

// Whether that policy is Stock, whatever guards this thread has.
bool switched_off();

// The sweeps that the CPU's lanes may take for each value. Tests lower it to
// see a matrix rescued. The setter returns the limit that held before.
int64_t sweep_limit();
int64_t set_sweep_limit(int64_t sweeps);

// While one lives, every route is off for its thread, and none is recorded.
class StockGuard {
 public:
  StockGuard();
  StockGuard(const StockGuard&) = delete;
  StockGuard& operator=(const StockGuard&) = delete;
  ~StockGuard();
};

int64_t route_count(Op op, Route route);

// While a thread traces, each of its decisions leaves three strings: the op,
// the route and the reason.
void start_trace();
std::vector<std::string> stop_trace();

} // namespace at::native::batched
