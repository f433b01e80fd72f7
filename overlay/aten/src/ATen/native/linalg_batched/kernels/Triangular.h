#pragma once

#include <ATen/native/linalg_batched/algorithms/Triangular.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

struct TriangleFlags {
  bool upper, unit;
  // Whether the system's matrix is the conjugate of what A holds.
  bool conjugated;
};

// Also copies A to A_copy, unless that is null.
template <typename Plan>
void apply_solve_triangular(
    const MatrixBatch& A,
    TriangleFlags flags,
    const MatrixBatch& B,
    const MatrixBatch& X,
    const MatrixBatch* A_copy) {
  using E = typename Plan::Entry;
  Plan plan(X.count, X.cols);
  // conj(T) x = b is T conj(x) = conj(b).
  const Part part = conjugate_if(flags.conjugated);
  const Region T = plan.load(A), sides = plan.sides(B, X, part, part);
  if (A_copy) {
    plan.store(T, *A_copy);
  }
  const Triangle triangle = flags.upper ? Triangle::Upper : Triangle::Lower;
  const Diagonal diagonal = flags.unit ? Diagonal::Unit : Diagonal::Stored;
  plan.launch(
      A.rows * A.rows / 2 * B.cols, [=] BATCHED_DEVICE(auto team, E* slab) {
        team.sides(sides, slab, [&](Matrix<E> x) {
          solve_triangular(
              T.in(slab), triangle, diagonal, /*transpose=*/false, x);
        });
      });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_solve_triangular, lanes_solve_triangular_stub)

} // namespace at::native
