#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

#include <optional>

// Note [Tall matrices]
// A matrix with many rows and few columns is factored alone, with vectors that
// run down its columns. That leaves a small R, which lanes take: the SVD of R
// and the least squares problem of R are those of A, up to Q. A wide matrix is
// treated as its transpose.

namespace at::native {
namespace batched {

// The most columns of a tall matrix, and of its right-hand sides.
constexpr int64_t kMaxTallColumns = 16;

// A = Q R, with LAPACK's reflectors. No output may overlap an input.
struct TallQr {
  // R has at least as many rows as A has columns. The other rows are zero.
  MatrixBatch A, R;
  // Q has as many columns as A, or as many as A has rows.
  std::optional<MatrixBatch> Q = std::nullopt;
  // If this is given, A is first divided by a power of two that keeps it far
  // from overflow and underflow. That number goes here, or NaN if A is not
  // finite.
  std::optional<MatrixBatch> scale = std::nullopt;

  // Each column of B is divided in the same way.
  struct Sides {
    // C gets the top of Q^H B, and `scales` is a row.
    MatrixBatch B, C, scales;
    // A row, with the squared norm of the rest of Q^H B, scale included.
    std::optional<MatrixBatch> residuals;
  };
  std::optional<Sides> sides = std::nullopt;
};

// X := A S, where S is small. X may lie exactly on A.
using tall_product_fn =
    void (*)(const MatrixBatch& A, const MatrixBatch& S, const MatrixBatch& X);

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::TallQr&), tall_qr_stub)
DECLARE_DISPATCH(batched::tall_product_fn, tall_product_stub)

} // namespace at::native
