#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/algorithms/Triangular.h>

// Note [Solving in tiles]
// Where a small matrix has many right-hand sides, each lane takes one of those.
// The matrix stays in plain numbers, so a batch of one fills the lanes too.
// Very few real right-hand sides are solved one by one instead, with vectors
// that run along the matrix.

namespace at::native {
namespace batched {

constexpr int64_t kMaxTiledSolveSide = 128, kMaxSidesOneByOne = 4;

// One triangular solve, with a triangle of A or with its transpose.
struct Substitution {
  Triangle triangle;
  Diagonal diagonal;
  bool transpose = false, conjugated = false;
};

// X is B after some substitutions. X may lie exactly on B.
struct TiledSolve {
  MatrixBatch A, B, X;
  c10::SmallVector<Substitution, 2> steps;
  bool conjugate_B = false, conjugate_X = false;
  // LAPACK's row swaps, which have to be in range. They are made before the
  // steps, or undone after them if those transpose.
  const MatrixBatch* pivots = nullptr;
};

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::TiledSolve&), tiled_solve_stub)

} // namespace at::native
