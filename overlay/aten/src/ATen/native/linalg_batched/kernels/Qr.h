#pragma once

#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <algorithm>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

constexpr int64_t qr_cost(int64_t m, int64_t n) {
  return m * n * std::min(m, n);
}

// Factors A, and forms as many columns of Q as that region has.
template <typename Plan>
void launch_qr(Plan& plan, Region A, Region tau, Region Q) {
  using E = typename Plan::Entry;
  plan.launch_factorization(
      A,
      qr_cost(A.rows, A.cols) + qr_cost(Q.rows, Q.cols),
      [=] BATCHED_DEVICE(auto team, E* slab) {
        const Matrix<E> QR = A.in(slab);
        E* const factors = tau.in(slab).data;
        factor_qr(team, QR, factors);
        multiply_reflectors(team, QR, factors, tau.rows, Q.in(slab));
      });
}

// The shapes of Q and R give the mode. Q is null for R alone.
template <typename Plan>
void apply_qr(
    const MatrixBatch& A,
    const MatrixBatch* Q,
    const MatrixBatch& R) {
  Plan plan(A.count, std::max(A.rows, A.cols));
  const Region matrix = plan.load(A), tau = plan.add(std::min(A.rows, A.cols));
  plan.store(matrix, R, Part::Upper);
  launch_qr(plan, matrix, tau, Q ? plan.produce(*Q) : Region{});
}

template <typename Plan>
void apply_geqrf(
    const MatrixBatch& A,
    const MatrixBatch& QR,
    const MatrixBatch& tau) {
  Plan plan(A.count, std::max(A.rows, A.cols));
  const Region matrix = plan.load(A);
  plan.store(matrix, QR);
  launch_qr(plan, matrix, plan.produce(tau), Region{});
}

template <typename Plan>
void apply_householder_product(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    const MatrixBatch& Q) {
  using E = typename Plan::Entry;
  Plan plan(H.count, Q.cols);
  const Region reflectors = plan.load(H.first_columns(tau.rows)),
               factors = plan.load(tau), product = plan.produce(Q);
  plan.launch(qr_cost(Q.rows, Q.cols), [=] BATCHED_DEVICE(auto team, E* slab) {
    multiply_reflectors(
        team,
        reflectors.in(slab),
        factors.in(slab).data,
        factors.rows,
        product.in(slab));
  });
}

// X = Q C. The flags replace Q by its adjoint, by its conjugate, or by both.
template <typename Plan>
void apply_ormqr(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    bool adjoint,
    bool conjugated,
    const MatrixBatch& C,
    const MatrixBatch& X) {
  using E = typename Plan::Entry;
  Plan plan(X.count, X.cols);
  const Part part = conjugate_if(conjugated);
  const Region reflectors = plan.load(H.first_columns(tau.rows)),
               factors = plan.load(tau), sides = plan.sides(C, X, part, part);
  plan.launch(
      2 * H.rows * tau.rows * C.cols, [=] BATCHED_DEVICE(auto team, E* slab) {
        team.sides(sides, slab, [&](Matrix<E> x) {
          apply_q(
              reflectors.in(slab),
              factors.in(slab).data,
              factors.rows,
              adjoint,
              x);
        });
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_qr, lanes_qr_stub)
DECLARE_LANE_KERNEL(apply_geqrf, lanes_geqrf_stub)
DECLARE_LANE_KERNEL(apply_householder_product, lanes_householder_product_stub)
DECLARE_LANE_KERNEL(apply_ormqr, lanes_ormqr_stub)

} // namespace at::native
