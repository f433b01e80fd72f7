#pragma once

#include <c10/core/ScalarType.h>

#include <atomic>
#include <cstdint>
#include <iterator>
#include <limits>
#include <list>
#include <optional>
#include <string_view>

// Note [Declaring an op]
// Each op describes itself once, in the file of its hook:
//
//   const Op& kCholesky = declare("cholesky", [](Op& op) {
//     op.lane_cost = {1.1, 1.3};
//     op.gpu.side = 32;
//   });
//
// Routing, folding and the controls read only these descriptions, so adding an
// op changes none of them.

namespace at::native::batched {

enum class Route {
  Stock, // the rest of the op's own kernel
  Lanes, // one matrix to a SIMD lane, or to some threads of a GPU
  Lapack, // one LAPACK call a matrix, spread over threads
  Blocked, // LU without pivoting, by matrix products
  Folded, // a batch that shares its matrix, as more right-hand sides
  Rescued, // one matrix, from its lane to LAPACK: Note [Rescuing a matrix]
  Tiled, // vector registers hold neighbouring entries of one matrix
};
constexpr const char* kRouteNames[] =
    {"stock", "lanes", "lapack", "blocked", "folded", "rescued", "tiled"};

// What an op does with a call that does not take lanes.
enum class Fallback {
  OwnKernel, // It runs its own kernel.
  Spread, // Threads run its own kernel on parts of a batch that is large.
  Lapack, // It has LAPACK calls of its own, for a batch of any size.
};

// The time of one group of 16x16 matrices in lanes, divided by the time of one
// such matrix without lanes. See Note [The cost model].
struct LaneCost {
  double real = 0, complex = 0;
  // Below this batch, setting up the lanes costs more than they save.
  int64_t fewest = 1;
  // The cost rises as this power of the side.
  double growth = 1;
};

// The smallest batch for a size at which lanes never win.
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// Which calls an op's GPU kernel takes. The figures come from Hopper GPUs.
struct GpuReach {
  // The longest side, or 0 if the op has no such kernel.
  int64_t side = 0;
  // A kernel whose thread iterates alone takes long for even one matrix. Beyond
  // this side, or three quarters of it in double precision, it needs a batch of
  // so many matrices for each row.
  int64_t side_of_any_batch = 0, batch_for_each_row = 0;
  // The most bytes in a square of the longest side. This is for an op whose
  // slab would not fit a block in complex128, or that would lose there.
  int64_t square_bytes = 16 * 1024;
  // Whether that limit is for the rows and columns as they are, and not for a
  // square. This is for an op that takes long, thin matrices.
  bool is_thin = false;
  bool takes_complex = true;
  // Beyond this side, or three quarters of it in double precision, the GPU's
  // libraries are faster once a batch has more than so many matrices.
  int64_t side_of_large_batches = 32, large_batch = kNever;
};

struct Op;

// When a matrix that many right-hand sides share is folded.
struct FoldRule {
  // Folding takes about ten small ops. It has to spare at least this much work,
  // counted as in saves_enough() in folding/Sharing.h.
  int64_t least_saving = 6000;
  // A call is not folded if this op would take it in lanes, which are faster
  // still. Null stands for the op that has the rule.
  const Op* rival = nullptr;
  // With more columns than this, folding is faster even than lanes.
  int64_t most_lane_columns = std::numeric_limits<int64_t>::max();
};

struct Problem;

struct Op {
  // The name under which calls are counted and traced.
  const char* name = nullptr;
  // Another op of ATen whose calls are counted under that name, if there is
  // one.
  std::string_view alias;

  // One matrix of m x n with k right-hand sides takes about
  // m n (passes min(m, n) + 2 k) operations. An op that is given its factors
  // makes no pass, and one that iterates makes about ten.
  int passes = 1;
  // Whether lanes take any shape whose entries fit their scratch memory. If
  // not, the longer side counts.
  bool goes_by_area = false;
  // An op can hold its lanes to shorter sides than their scratch memory does.
  int64_t longest_side = std::numeric_limits<int64_t>::max();

  // An op that has no lane kernel leaves this at zero.
  LaneCost lane_cost;
  // With more than two right-hand sides, the higher of the two costs counts.
  LaneCost cost_with_many_sides;
  // An op can ask for a larger batch than the cost model does.
  int64_t (*least_batch)(const Problem&) = nullptr;
  Fallback fallback = Fallback::Spread;

  GpuReach gpu;

  FoldRule fold;

  // An op that others call all the time, such as copy_, appears in a trace only
  // if no other op does.
  bool is_minor = false;

  bool has_lanes() const {
    return lane_cost.real > 0;
  }

  mutable std::atomic<int64_t> calls_by_route[std::size(kRouteNames)]{};
};

// Adds an op to declared_ops(). It is to be called as the library loads.
const Op& declare(const char* name, void (*describe)(Op&));

TORCH_API const std::list<Op>& declared_ops();

// How the op's tiled kernel would fare on a call.
enum class Tiling { Unable, Slow, BeatsLibrary, BeatsLanes };

// One call of an op, as far as its route depends on it.
struct Problem {
  const Op* op;
  ScalarType dtype;
  int64_t batch, rows, cols;
  int64_t right_hand_sides = 0;
  bool on_gpu = false;
  // Why the call has to stay with the op's own kernel, if it has to.
  const char* obstacle = nullptr;
  // A hook can name the route that replaces the op's fallback for this call.
  std::optional<Route> without_lanes = std::nullopt;
  Tiling tiling = Tiling::Unable;
};

} // namespace at::native::batched
