#pragma once

#include <ATen/Config.h>
#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <algorithm>

// Note [Products that ignore their neighbours]
// With the ops' own kernels, a matrix has the same product bit for bit in a
// batch of any size, and so, mostly, has a row among any number of rows.
// Programs rely on that when they process their data in chunks.
//
// Our real kernels round differently from those. So whether they take a product
// depends on the right operand, and not on the batch or on the number of rows.
// The exceptions lie where the op's own kernel changes its rounding too: at the
// end of its scalar loop, and at three rows or fewer. Lanes and tiles take the
// same steps in the same order, so the choice between those two is free.
//
// Complex lanes round as the op's own scalar loop does. They take only products
// that would run in that loop, and can then leave small batches to it.

// The limits below come from timing drawn shapes and layouts against MKL on an
// AMD EPYC, once with the code that MKL takes there and once with its code for
// Intel's processors.

namespace at::native::batched {

// A is m x k and B is k x n.
struct ProductShape {
  int64_t m, k, n;

  ProductShape(const TensorBase& A, const TensorBase& B)
      : m(A.sizes().end()[-2]), k(A.sizes().back()), n(B.sizes().back()) {}

  // Tiles do not block for the caches, which any larger product needs.
  bool fits_tiles() const {
    return std::min({m, k, n}) <= 16 || std::max(k, n) <= kMaxLaneSize;
  }

  // Whether bmm's own kernel would use a scalar loop, and not the BLAS.
  bool is_scalar_loop() const {
    return m * k * n < 400;
  }

  // A weak BLAS has slow code, which rounds differently, for so few rows.
  bool has_few_rows() const {
    return m <= 3;
  }
};

// MKL uses its fast code for small matrices only on Intel's processors.
inline bool has_weak_blas() {
  return AT_MKL_ENABLED() && !has_mkl_on_intel();
}

// Whether each entry is best computed as a dot product of two dense vectors.
// That is so if a row of the result would leave most of a register empty, or if
// B would be gathered for the sake of a single row.
inline bool prefers_dots(const TensorBase& A, const TensorBase& B) {
  if (A.strides().back() != 1 || B.strides().end()[-2] != 1) {
    return false;
  }
  const ProductShape shape(A, B);
  const int64_t k = shape.k, n = shape.n,
                lanes =
                    A.scalar_type() == kFloat ? kDotBytes / 4 : kDotBytes / 8;
  // For a single row, a weak BLAS changes its order too. The scalar loop does
  // not.
  const bool has_one_row = shape.m == 1 && k >= 8 && has_weak_blas() &&
      (A.dim() == 2 || !shape.is_scalar_loop());
  return has_one_row || (k >= lanes && n <= 2) || (k >= 4 * lanes && n < lanes);
}

// The most threads that the op's own kernel would use. Its scalar loop counts
// each multiplication as an element, and MKL is quicker still to use threads.
// Any other BLAS is given one matrix at a time, and shares only a large one.
inline int64_t own_threads(ProductShape shape, int64_t batch) {
  const int64_t steps = shape.m * shape.k * shape.n;
  return threads_for_elements(
      AT_MKL_ENABLED() || shape.is_scalar_loop() ? batch * steps : steps / 8);
}

inline bool bmm_gains_from_tiles(const TensorBase& B, ProductShape shape) {
  const int64_t k = shape.k, n = shape.n;
  if (has_weak_blas()) {
    // Threads never share the inner side.
    const bool is_too_deep = k > (n < 12 ? 4096 : 512);
    const bool is_slow_to_gather = B.strides().back() != 1 && n > 32 && k > 16;
    // Rows that lie whole pages apart compete for the same part of the cache.
    // That counts if storing the result is most of the work.
    const bool rows_collide = k <= 8 && n * B.element_size() % 4096 == 0;
    const bool is_small_or_thin =
        std::min(k, n) <= 16 || std::max(k, n) <= kMaxLaneSize;
    return !is_too_deep && !is_slow_to_gather &&
        (shape.has_few_rows() || (is_small_or_thin && !rows_collide));
  }
  // Without MKL, the op's own kernel pays for a call to addmm for each matrix.
  const int64_t longest = AT_MKL_ENABLED() ? 8 : 24;
  return shape.is_scalar_loop() || std::max(k, n) <= longest ||
      (n == 1 && k <= kMaxLaneSize);
}

// For real operands.
inline Tiling bmm_tiling(const TensorBase& A, const TensorBase& B) {
  const ProductShape shape(A, B);
  if (!shape.fits_tiles()) {
    return Tiling::Unable;
  }
  if (!bmm_gains_from_tiles(B, shape)) {
    return Tiling::Slow;
  }
  // A register of a tile holds one row of the result. If that is only one or
  // two numbers and the matrices are tiny, lanes are faster, since they fill
  // the register. They cannot stand in for dot products, which add in another
  // order.
  const int64_t most = std::max({shape.m, shape.k, shape.n});
  const bool is_narrow =
      most <= 2 || (A.scalar_type() == kFloat && shape.n == 1 && most <= 8);
  return is_narrow && !prefers_dots(A, B) ? Tiling::BeatsLibrary
                                          : Tiling::BeatsLanes;
}

// A BLAS does well on a single product unless its result is thin.
inline bool mm_gains_from_tiles(ProductShape shape) {
  const int64_t k = shape.k, n = shape.n;
  if (k < 2 || n < 2) {
    return false;
  }
  return has_weak_blas()
      ? k <= 32 && (n <= (k <= 16 ? 32 : 16) || shape.has_few_rows())
      : k <= 8 && n <= 4;
}

} // namespace at::native::batched
