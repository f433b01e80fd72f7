#pragma once

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/linalg_batched/algorithms/FactorGradients.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <optional>

// The gradients of the LU and Cholesky families: see Note [Kernels and plans].

namespace at::native {
namespace batched {

// How the matrix A of a system A X = B was saved.
struct SavedSystem {
  enum class Kind { Lu, Cholesky, Triangular };

  Kind kind;
  // For Lu: the pivots, and whether the factors are those of A^T.
  std::optional<MatrixBatch> pivots = std::nullopt;
  bool transposed = false;
  // For the others.
  Triangle triangle = Triangle::Lower;
  Diagonal diagonal = Diagonal::Stored;
};

// gB = inv(A^H) gX, and gA = -gB X^H. The gradient of a Cholesky factor L is
// (gA + gA^H) L. Either result may be absent, and X is needed only for gA.
template <typename Plan>
void apply_system_backward(
    const MatrixBatch& factors,
    const SavedSystem& system,
    const MatrixBatch& X,
    const MatrixBatch& gX,
    const std::optional<MatrixBatch>& gA,
    const std::optional<MatrixBatch>& gB) {
  using E = typename Plan::Entry;
  using Kind = SavedSystem::Kind;
  const int64_t n = factors.rows;
  const Kind kind = system.kind;
  const bool transposed = system.transposed;
  const Triangle triangle = system.triangle;
  const Diagonal diagonal = system.diagonal;
  Plan plan(factors.count, /*side=*/1);
  const Region saved = plan.load(factors), sides = plan.load(gX),
               pivots = system.pivots ? plan.load(*system.pivots) : Region{},
               solution = gA ? plan.load(X) : Region{},
               scratch =
                   gA && kind == Kind::Cholesky ? plan.add(n, n) : Region{},
               // The factors are not needed once gB is known.
      result = gA && kind == Kind::Cholesky ? plan.add(n, n) : saved;
  if (gA) {
    plan.store(result, *gA);
  }
  if (gB) {
    plan.store(sides, *gB);
  }
  plan.launch(n * n * (2 * X.cols + 1), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (!team.leads()) {
      return;
    }
    const Matrix<E> F = saved.in(slab), G = sides.in(slab), R = result.in(slab),
                    S = scratch.in(slab);
    if (kind == Kind::Lu) {
      conjugate(G);
      lu_solve(F, {pivots.reals_in(slab), F.rows}, !transposed, G);
      conjugate(G);
    } else if (kind == Kind::Cholesky) {
      cholesky_solve(F, triangle, G);
    } else {
      solve_adjoint(F, triangle, diagonal, G);
    }
    if (solution.rows == 0) {
      return;
    }
    update(S.rows ? S : R, Update::Negative, G, adjoint(solution.in(slab)));
    if (kind == Kind::Triangular) {
      keep(triangle, diagonal, R);
    } else if (kind == Kind::Cholesky) {
      for (int64_t j = 0; j < S.cols; ++j) {
        for (int64_t i = 0; i <= j; ++i) {
          const E sum = S(i, j) + conj(S(j, i));
          S(j, i) = conj(sum);
          S(i, j) = sum;
        }
      }
      const bool upper = triangle == Triangle::Upper;
      update(R, Update::Product, upper ? F : S, upper ? S : F);
    }
  });
}

// gA = -X^H gX X^H, where X = inv(A).
template <typename Plan>
void apply_inv_backward(
    const MatrixBatch& X,
    const MatrixBatch& gX,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t n = X.rows;
  Plan plan(X.count, /*side=*/1);
  const Region inverse = plan.load(X), gradient = plan.load(gX),
               scratch = plan.add(n, n);
  plan.store(gradient, gA);
  plan.launch(2 * n * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      const Factor<E> Xh = adjoint(inverse.in(slab));
      update(scratch.in(slab), Update::Product, gradient.in(slab), Xh);
      update(gradient.in(slab), Update::Negative, Xh, scratch.in(slab));
    }
  });
}

// gA = weight inv(A^H), which is the gradient of log det A. The factors are
// those of A^T if `transposed` is set.
template <typename Plan>
void apply_log_det_backward(
    const MatrixBatch& LU,
    const MatrixBatch& swaps,
    bool transposed,
    const MatrixBatch& weights,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t n = LU.rows;
  Plan plan(LU.count, /*side=*/1);
  const Region factors = plan.load(LU), pivots = plan.load(swaps),
               weight = plan.load(weights), order = plan.add(n),
               inverse = plan.produce(
                   gA.transposed(!transposed), conjugate_if(is_complex_v<E>));
  plan.launch(n * n * (n + 4), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      const Matrix<E> X = inverse.in(slab);
      weighted_swaps(
          pivots.reals_in(slab),
          conj(*weight.in(slab).data),
          order.reals_in(slab),
          X);
      lu_solve(factors.in(slab), {}, /*transpose=*/false, X);
    }
  });
}

// gA = gdet adj(A)^H, at any rank. The factors are as above.
template <typename Plan>
void apply_det_backward(
    const MatrixBatch& LU,
    const MatrixBatch& swaps,
    bool transposed,
    const MatrixBatch& det,
    const MatrixBatch& gdet,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t n = LU.rows;
  Plan plan(LU.count, /*side=*/1);
  const Region factors = plan.load(LU), pivots = plan.load(swaps),
               value = plan.load(det), weight = plan.load(gdet),
               order = plan.add(n), scratch = plan.add(n, n),
               result = plan.produce(
                   gA.transposed(!transposed), conjugate_if(is_complex_v<E>));
  plan.launch(n * n * (n + 4), [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      weighted_adjugate(
          factors.in(slab),
          pivots.reals_in(slab),
          *value.in(slab).data,
          conj(*weight.in(slab).data),
          result.in(slab),
          scratch.in(slab),
          order.reals_in(slab));
    }
  });
}

// With `conjugated` set, the result is conjugated on its way to gA.
template <typename Plan>
void apply_cholesky_backward(
    const MatrixBatch& L,
    const MatrixBatch& gL,
    bool conjugated,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t n = L.rows;
  Plan plan(L.count, /*side=*/1);
  const Region factor = plan.load(L), gradient = plan.load(gL),
               result = plan.produce(gA.transposed(), conjugate_if(conjugated));
  plan.launch(2 * n * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      cholesky_gradient(factor.in(slab), gradient.in(slab), result.in(slab));
    }
  });
}

// `swaps` is absent for no pivoting.
template <typename Plan>
void apply_lu_factor_backward(
    const MatrixBatch& LU,
    const std::optional<MatrixBatch>& swaps,
    const MatrixBatch& gLU,
    const MatrixBatch& gA) {
  using E = typename Plan::Entry;
  const int64_t n = LU.rows;
  Plan plan(LU.count, /*side=*/1);
  const Region factors = plan.load(LU), gradient = plan.load(gLU),
               pivots = swaps ? plan.load(*swaps) : Region{};
  plan.store(gradient, gA);
  plan.launch(3 * n * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      lu_gradient(
          factors.in(slab),
          {pivots.reals_in(slab), pivots.rows},
          gradient.in(slab));
    }
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_system_backward, lanes_system_backward_stub)
DECLARE_LANE_KERNEL(apply_inv_backward, lanes_inv_backward_stub)
DECLARE_LANE_KERNEL(apply_det_backward, lanes_det_backward_stub)
DECLARE_LANE_KERNEL(apply_log_det_backward, lanes_log_det_backward_stub)
DECLARE_LANE_KERNEL(apply_cholesky_backward, lanes_cholesky_backward_stub)
DECLARE_LANE_KERNEL(apply_lu_factor_backward, lanes_lu_factor_backward_stub)

} // namespace at::native
