// See Note [Batched kernels on a GPU].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Qr.h>

#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/cuda/linalg_batched/Launch.cuh>

namespace at::native::batched::gpu {
namespace {

template <typename AnyTeam, typename E>
__device__ __forceinline__ void
team_qr_factor(AnyTeam team, Matrix<E> A, E* tau) {
  team.steps(A.rows < A.cols ? A.rows : A.cols, [&](int k) {
    if (team.leads()) {
      tau[k] = make_reflector(&A(k, k), A.rows - k);
    }
    team.sync();
    team.share(k + 1, A.cols, [&](int j) {
      detail::reflect<1>(&A(k, k), A.rows - k, conj(tau[k]), &A(k, j), 1, 0);
    });
    team.sync();
  });
}

// Q has a region of its own, so that its columns are independent.
template <typename E>
__device__ __forceinline__ void
team_form_q(Team team, Region H, Region tau, Region Q, E* slab) {
  using V = real_t<E>;
  team.columns(Q.in(slab), [&](int j, Matrix<E> q) {
    assign(q, [&](int64_t i, int64_t) { return E(V(i == j)); });
    const int count = j < tau.rows ? j + 1 : tau.rows;
    apply_q(H.in(slab), tau.in(slab).data, count, /*adjoint=*/false, q);
  });
}

// Q may have no columns.
template <typename E>
void launch_qr(Plan<E>& plan, Region A, Region tau, Region Q) {
  plan.launch_factorization(A, [=] __device__(auto team, E* slab) {
    E* const factors = tau.in(slab).data;
    team.factor(A.in(slab), [&](auto workers, Matrix<E> matrix) {
      team_qr_factor(workers, matrix, factors);
    });
    team_form_q(team, A, tau, Q, slab);
  });
}

template <typename E>
void apply_qr(
    const MatrixBatch& A,
    const MatrixBatch* Q,
    const MatrixBatch& R) {
  Plan<E> plan(A.count, std::max(A.rows, A.cols));
  const Region matrix = plan.load(A), tau = plan.add(std::min(A.rows, A.cols));
  plan.store(matrix, R, Part::Upper);
  launch_qr(plan, matrix, tau, Q ? plan.produce(*Q) : Region{});
}

template <typename E>
void apply_geqrf(
    const MatrixBatch& A,
    const MatrixBatch& QR,
    const MatrixBatch& tau) {
  Plan<E> plan(A.count, std::max(A.rows, A.cols));
  const Region matrix = plan.load(A);
  plan.store(matrix, QR);
  launch_qr(plan, matrix, plan.produce(tau), Region{});
}

template <typename E>
void apply_householder_product(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    const MatrixBatch& Q) {
  Plan<E> plan(H.count, H.rows);
  const Region reflectors = plan.load(H.first_columns(tau.rows)),
               factors = plan.load(tau), product = plan.produce(Q);
  plan.launch([=] __device__(Team team, E* slab) {
    team_form_q(team, reflectors, factors, product, slab);
  });
}

template <typename E>
void apply_ormqr(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    bool adjoint,
    bool conjugated,
    const MatrixBatch& C,
    const MatrixBatch& X) {
  Plan<E> plan(X.count, H.rows);
  const Region reflectors = plan.load(H.first_columns(tau.rows)),
               factors = plan.load(tau),
               sides = plan.load(C, conjugate_if(conjugated));
  plan.store(sides, X, conjugate_if(conjugated));
  plan.launch([=] __device__(Team team, E* slab) {
    team.columns(sides.in(slab), [&](int, Matrix<E> x) {
      apply_q(
          reflectors.in(slab), factors.in(slab).data, factors.rows, adjoint, x);
    });
  });
}

} // namespace
} // namespace at::native::batched::gpu

namespace at::native {

REGISTER_GPU_LANE_KERNEL(lanes_qr_stub, apply_qr)
REGISTER_GPU_LANE_KERNEL(lanes_geqrf_stub, apply_geqrf)
REGISTER_GPU_LANE_KERNEL(
    lanes_householder_product_stub,
    apply_householder_product)
REGISTER_GPU_LANE_KERNEL(lanes_ormqr_stub, apply_ormqr)

} // namespace at::native
