#pragma once

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/linalg_batched/algorithms/FactorGradients.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <optional>

// The gradients of the LU and Cholesky families: see Note [Kernels and plans].

namespace at::native {
namespace batched {

// C := -G X^H. For one column, the tiles of a product take longer to set up
// than to fill.
template <typename Team, typename E>
BATCHED_DEVICE C10_ALWAYS_INLINE void
negate_outer_products(Team team, Matrix<E> C, Matrix<E> G, Matrix<E> X) {
  if (G.cols > 1) {
    update(team, C, Update::Negative, G, adjoint(X));
    return;
  }
  team.share(0, C.cols, [&](Index j) {
    const E x = conj(X(j, 0)) * real_t<E>(-1);
    for (Index i = 0; i < C.rows; ++i) {
      C(i, j) = G(i, 0) * x;
    }
  });
  team.sync();
}

// A device may overload this and weighted_inverse for its own team.
template <typename Team, typename E>
BATCHED_DEVICE C10_ALWAYS_INLINE void solve_by_saved_lu(
    Team,
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  lu_solve(LU, swaps, transpose, B);
}

// X := weight inv(P L U). It also fills `order`, as swaps_as_order does.
template <typename Team, typename E, typename V>
BATCHED_DEVICE C10_ALWAYS_INLINE void weighted_inverse(
    Team team,
    Matrix<E> LU,
    const V* pivots,
    E weight,
    Matrix<E> X,
    V* order) {
  if (team.leads()) {
    swaps_as_order<V>({pivots, X.rows}, order, X.rows);
  }
  team.sync();
  team.columns(X, [&](Index j, Matrix<E> x) {
    weighted_swaps(order, j, weight, x);
    lu_solve(LU, {}, /*transpose=*/false, x);
  });
}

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
  Plan plan(factors.count, std::max(n, gX.cols));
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
    const Matrix<E> F = saved.in(slab), G = sides.in(slab), R = result.in(slab),
                    S = scratch.in(slab);
    team.columns(G, [&](Index, Matrix<E> g) {
      if (kind == Kind::Lu) {
        conjugate(g);
        solve_by_saved_lu(
            team, F, {pivots.reals_in(slab), F.rows}, !transposed, g);
        conjugate(g);
      } else if (kind == Kind::Cholesky) {
        cholesky_solve(F, triangle, g);
      } else {
        solve_adjoint(F, triangle, diagonal, g);
      }
    });
    if (solution.rows == 0) {
      return;
    }
    team.sync();
    negate_outer_products(team, S.rows ? S : R, G, solution.in(slab));
    if (kind == Kind::Triangular && team.leads()) {
      keep(triangle, diagonal, R);
    } else if (kind == Kind::Cholesky) {
      team.share(0, S.cols, [&](Index j) {
        for (Index i = 0; i <= j; ++i) {
          const E sum = S(i, j) + conj(S(j, i));
          S(j, i) = conj(sum);
          S(i, j) = sum;
        }
      });
      team.sync();
      const bool upper = triangle == Triangle::Upper;
      update(team, R, Update::Product, upper ? F : S, upper ? S : F);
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
  Plan plan(X.count, n);
  const Region inverse = plan.load(X), gradient = plan.load(gX),
               scratch = plan.add(n, n);
  plan.store(gradient, gA);
  plan.launch(2 * n * n * n, [=] BATCHED_DEVICE(auto team, E* slab) {
    const Factor<E> Xh = adjoint(inverse.in(slab));
    update(team, scratch.in(slab), Update::Product, gradient.in(slab), Xh);
    update(team, gradient.in(slab), Update::Negative, Xh, scratch.in(slab));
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
  Plan plan(LU.count, n);
  const Region factors = plan.load(LU), pivots = plan.load(swaps),
               weight = plan.load(weights), order = plan.add(n),
               inverse = plan.produce(
                   gA.transposed(!transposed), conjugate_if(is_complex_v<E>));
  plan.launch(n * n * (n + 4), [=] BATCHED_DEVICE(auto team, E* slab) {
    weighted_inverse(
        team,
        factors.in(slab),
        pivots.reals_in(slab),
        conj(*weight.in(slab).data),
        inverse.in(slab),
        order.reals_in(slab));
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
  Plan plan(LU.count, n);
  const Region factors = plan.load(LU), pivots = plan.load(swaps),
               value = plan.load(det), weight = plan.load(gdet),
               order = plan.add(n),
               result = plan.produce(
                   gA.transposed(!transposed), conjugate_if(is_complex_v<E>)),
               scratch = plan.spare(result);
  plan.launch(n * n * (n + 4), [=] BATCHED_DEVICE(auto team, E* slab) {
    const Matrix<E> F = factors.in(slab), X = result.in(slab);
    const E d = *value.in(slab).data, w = conj(*weight.in(slab).data);
    real_t<E>*const rows = pivots.reals_in(slab),
                    *const ordered = order.reals_in(slab);
    weighted_inverse(team, F, rows, w * d, X, ordered);
    team.sync();
    if (team.leads()) {
      mend_adjugate(F, rows, ordered, d, w, X, scratch.in(slab));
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
  Plan plan(L.count, /*width=*/1);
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
  Plan plan(LU.count, /*width=*/1);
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
