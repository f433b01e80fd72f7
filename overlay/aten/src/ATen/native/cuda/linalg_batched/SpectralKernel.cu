// eigh and svd: see Note [Batched kernels on a GPU]. Their sweeps find their
// bounds at run time, so a thread works alone and in shared memory.
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Eigh.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <ATen/native/linalg_batched/hooks/Svd.h>

#include <ATen/native/linalg_batched/algorithms/Eigh.h>
#include <ATen/native/linalg_batched/algorithms/Svd.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {
namespace {

template <typename E>
void apply_eigh(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& L,
    const MatrixBatch* vectors,
    const MatrixBatch& info) {
  Plan<E> plan(A.count, /*side=*/1);
  // The transpose is the conjugate, and has the conjugate eigenvectors.
  const Region matrix = plan.load(A.transposed(upper)),
               Q = vectors ? plan.produce(*vectors, conjugate_if(upper))
                           : Region{},
               values = plan.produce(L), status = plan.produce(info),
               work = plan.add(4 * A.rows);
  plan.launch([=] __device__(Team team, E* slab) {
    if (team.leads()) {
      *status.reals_in(slab) = real_t<E>(any(eigh(
          matrix.in(slab),
          values.reals_in(slab),
          Q.in(slab),
          work.in(slab).data,
          kSweepsForEachValue)));
    }
  });
}

template <typename E>
void apply_svd(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const std::optional<SingularVectors>& vectors,
    const MatrixBatch& info) {
  Plan<E> plan(A.count, /*side=*/1);
  const Region matrix = plan.load(A),
               U = vectors ? plan.produce(vectors->U) : Region{},
               W = vectors ? plan.produce(vectors->W) : Region{},
               values = plan.produce(S), status = plan.produce(info),
               work = plan.add(4 * A.cols);
  const bool transposed = vectors && vectors->transposed;
  plan.launch([=] __device__(Team team, E* slab) {
    if (team.leads()) {
      *status.reals_in(slab) = real_t<E>(any(signed_svd(
          matrix.in(slab),
          transposed,
          U.in(slab),
          values.reals_in(slab),
          W.in(slab),
          work.in(slab).data,
          kSweepsForEachValue)));
    }
  });
}

} // namespace
} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_eigh_stub, apply_eigh)
REGISTER_GPU_LANE_KERNEL(lanes_svd_stub, apply_svd)

} // namespace at::native
