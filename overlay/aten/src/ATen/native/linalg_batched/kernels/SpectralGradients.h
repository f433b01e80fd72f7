#pragma once

#include <ATen/native/linalg_batched/algorithms/SpectralGradients.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <optional>

// The gradients of eigh and svd: see Note [Kernels and plans]. At least one of
// the gradients that come in is there. `info`, if it is there, gets 1 where the
// loss depends on the phase of a vector.

namespace at::native {
namespace batched {

template <typename Plan>
Region load_if_there(Plan& plan, const std::optional<MatrixBatch>& batch) {
  return batch ? plan.load(*batch) : Region{};
}

template <typename Plan>
void apply_eigh_backward(
    const MatrixBatch& V,
    const MatrixBatch& L,
    const std::optional<MatrixBatch>& gV,
    const std::optional<MatrixBatch>& gL,
    const MatrixBatch& gA,
    const std::optional<MatrixBatch>& info) {
  using E = typename Plan::Entry;
  const int64_t n = V.rows;
  const bool has_gV = gV.has_value();
  Plan plan(V.count, n);
  const Region vectors = plan.load(V), values = plan.load(L),
               of_values = load_if_there(plan, gL),
               result = gV ? plan.load(*gV) : plan.add(n, n),
               M = plan.add(n, n), T = plan.add(n, n),
               status = info ? plan.produce(*info) : Region{};
  plan.store(result, gA);
  plan.launch(n * n * (3 * n + 8), [=] BATCHED_DEVICE(auto team, E* slab) {
    const auto has_phase = eigh_gradient(
        team,
        values.reals_in(slab),
        vectors.in(slab),
        of_values.rows ? of_values.reals_in(slab) : nullptr,
        result.in(slab),
        has_gV,
        M.in(slab),
        T.in(slab));
    if (status.rows > 0 && team.leads()) {
      *status.reals_in(slab) = select(has_phase, real_t<E>(1), real_t<E>(0));
    }
  });
}

// A = U diag(S) Vh is not wide.
template <typename Plan>
void apply_svd_backward(
    const MatrixBatch& U,
    const MatrixBatch& S,
    const MatrixBatch& Vh,
    const std::optional<MatrixBatch>& gU,
    const std::optional<MatrixBatch>& gS,
    const std::optional<MatrixBatch>& gVh,
    const MatrixBatch& gA,
    const std::optional<MatrixBatch>& info) {
  using E = typename Plan::Entry;
  const int64_t m = U.rows, n = U.cols;
  Plan plan(U.count, n);
  const Region left = plan.load(U), values = plan.load(S),
               right = plan.load(Vh), of_left = load_if_there(plan, gU),
               of_values = load_if_there(plan, gS),
               of_right = load_if_there(plan, gVh), J = plan.add(n, n),
               K = plan.add(n, n), T = plan.add(m, n),
               status = info ? plan.produce(*info) : Region{};
  plan.store(left, gA);
  plan.launch(m * n * (5 * n + 16), [=] BATCHED_DEVICE(auto team, E* slab) {
    const auto has_phase = svd_gradient(
        team,
        SvdGradient<E>{
            left.in(slab),
            right.in(slab),
            of_left.in(slab),
            of_right.in(slab),
            values.reals_in(slab),
            of_values.rows ? of_values.reals_in(slab) : nullptr,
            J.in(slab),
            K.in(slab),
            T.in(slab)});
    if (status.rows > 0 && team.leads()) {
      *status.reals_in(slab) = select(has_phase, real_t<E>(1), real_t<E>(0));
    }
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_eigh_backward, lanes_eigh_backward_stub)
DECLARE_LANE_KERNEL(apply_svd_backward, lanes_svd_backward_stub)

} // namespace at::native
