#pragma once

#include <ATen/native/linalg_batched/algorithms/Svd.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <optional>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

// A = U diag(S) W^T, where A is not wide.
struct SingularVectors {
  MatrixBatch U, W;
  // Whether A is the transpose of the caller's matrix.
  bool transposed;
};

// info is 1 for a matrix that is not finite, or that has not converged within
// `sweeps` for each value.
template <typename Plan>
void apply_svd(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const std::optional<SingularVectors>& vectors,
    const MatrixBatch& info,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  const int64_t m = A.rows, n = A.cols;
  // The sweeps find their bounds at run time, so one thread works alone.
  Plan plan(A.count, /*width=*/1);
  const Region matrix = plan.load(A),
               U = vectors ? plan.produce(vectors->U) : Region{},
               W = vectors ? plan.produce(vectors->W) : Region{},
               values = plan.produce(S), status = plan.produce(info),
               work = plan.add(4 * n);
  const bool transposed = vectors && vectors->transposed;
  plan.launch(
      n * n * (8 * U.rows + 2 * m + 120),
      [=] BATCHED_DEVICE(auto team, E* slab) {
        if (team.leads()) {
          const auto failed = signed_svd(
              matrix.in(slab),
              transposed,
              U.in(slab),
              values.reals_in(slab),
              W.in(slab),
              work.in(slab).data,
              sweeps);
          *status.reals_in(slab) = select(failed, V(1), V(0));
        }
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_svd, lanes_svd_stub)

} // namespace at::native
