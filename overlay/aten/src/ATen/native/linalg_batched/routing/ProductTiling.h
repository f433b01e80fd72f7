#pragma once

#include <ATen/Config.h>
#include <ATen/Version.h>
#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <c10/core/Scalar.h>

#include <algorithm>
#include <cmath>

// Note [Products that ignore their neighbours]
// With the ops' own kernels, a matrix has the same product bit for bit in a
// batch of any size, and so, mostly, has a row among any number of rows.
// Programs rely on that when they process their data in chunks.
//
// Our kernels do not always round as those do. So whether they take a product,
// and how they sum it, depends on the right operand, and not on the batch or on
// the number of rows. The exceptions lie where the op's own kernel changes its
// rounding too: at the end of its scalar loop, and at three rows or fewer.
// Wherever lanes are chosen, they take the same steps in the same order as
// tiles, so the choice between those two is free.

// Note [The products of neural networks]
// A network has to train bit for bit as it does without the routes. Its
// products are in float or bfloat16, and its layers and heads have a width of
// 16 or more. We take such a product only if we know how the library rounds it.
//
// That is known of ATen's scalar loop, and of the code that MKL runs for floats
// on processors other than Intel's. From 4 rows and 12 columns, that code sums
// as Summation::Fused does. Below those it sums as Summation::Rounded does, if
// there are fewer than 8 terms, or if B has dense rows of 2 to 4 or a multiple
// of 4 entries. In the remaining cases its order depends on the addresses.
// Threads may cut a single product into such thin slices, unless B is small.

// The limits below come from timing drawn shapes and layouts against MKL on an
// AMD EPYC, once with the code that MKL takes there and once with its code for
// Intel's processors.

namespace at::native::batched {

// The least width in Note [The products of neural networks].
constexpr int64_t kNetworkWidth = 16;
constexpr const char* kKeepsNetworkBits =
    "networks have products of this shape, and tiles would change their bits";

// A is m x k and B is k x n.
struct ProductShape {
  int64_t m, k, n;

  ProductShape(int64_t rows, int64_t inner, int64_t cols)
      : m(rows), k(inner), n(cols) {}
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

  // A weak BLAS has slow code, which rounds differently, for so few rows or
  // columns.
  bool has_few_rows() const {
    return m <= 3;
  }
  bool has_few_columns() const {
    return n < 12;
  }

  // Whether this may be the product of two of a network's activations.
  bool is_like_attention() const {
    return std::min(k, n) >= kNetworkWidth;
  }
};

// MKL uses its fast code for small matrices only on Intel's processors.
inline bool has_weak_blas() {
  return AT_MKL_ENABLED() && !has_mkl_on_intel();
}

inline bool has_avx512() {
  static const bool kHasIt = at::get_cpu_capability() == "AVX512";
  return kHasIt;
}

// The portable kernels of x86 cannot fuse a multiplication with an addition.
inline bool has_fused_sums() {
  static const bool kHasThem = !kKnowsRoundingOfAten || has_avx512() ||
      at::get_cpu_capability() == "AVX2";
  return kHasThem;
}

inline bool has_dense_rows(const TensorBase& B) {
  return B.sizes().back() == 1 || B.strides().back() == 1;
}

// Whether each entry is best computed as a dot product of two dense vectors.
// That is so if a row of the result would leave most of a register empty, or if
// B would be gathered for the sake of a single row.
inline bool prefers_dots(const TensorBase& A, const TensorBase& B) {
  if (A.strides().back() != 1 || B.strides().end()[-2] != 1) {
    return false;
  }
  const ProductShape shape(A, B);
  const int64_t k = shape.k, n = shape.n;
  // For a single row, a weak BLAS changes its order too. The scalar loop does
  // not.
  if (shape.m == 1 && k >= 8 && has_weak_blas() &&
      !isReducedFloatingType(A.scalar_type()) &&
      (A.dim() == 2 || !shape.is_scalar_loop())) {
    return true;
  }
  if (A.is_complex()) {
    return k > 16 && n <= 2;
  }
  if (isReducedFloatingType(A.scalar_type())) {
    return (k > 16 && n <= 2) || (k >= 32 && n < 8) || k >= 128;
  }
  const int64_t lanes = kDotBytes / A.element_size();
  return (k >= lanes && n <= 2) || (k >= 4 * lanes && n < lanes);
}

// Where it can, a product rounds as the op's own kernel does. Thin products of
// a batch keep one rounding on both sides of the end of the scalar loop, so
// that matmul may give them more rows.
inline Summation summation_for(const TensorBase& A, const TensorBase& B) {
  if (prefers_dots(A, B)) {
    return Summation::Dots;
  }
  const ProductShape shape(A, B);
  if (A.is_complex()) {
    // MKL rounds complex doubles as the scalar loop does, but not floats.
    return A.scalar_type() == kComplexFloat &&
            !ProductShape(1, shape.k, shape.n).is_scalar_loop()
        ? Summation::Fused
        : Summation::Rounded;
  }
  const bool is_rounded =
      (A.dim() > 2 && (shape.is_scalar_loop() || shape.has_few_columns())) ||
      (has_weak_blas() && (shape.has_few_rows() || shape.has_few_columns()));
  return kKnowsRoundingOfAten && is_rounded ? Summation::Rounded
                                            : Summation::Fused;
}

// Whether tiles would round each step of a product whose steps the BLAS fuses.
inline bool misses_fused_sums(const TensorBase& A, const TensorBase& B) {
  return !has_fused_sums() && A.scalar_type() == kFloat &&
      summation_for(A, B) == Summation::Fused;
}

// The most threads that the op's own kernel would use. Its scalar loop counts
// each multiplication as an element, and MKL is quicker still to use threads.
// Any other BLAS is given one matrix at a time, and shares only a large one.
inline int64_t own_threads(ProductShape shape, int64_t batch) {
  const int64_t steps = shape.m * shape.k * shape.n;
  return threads_for_elements(
      AT_MKL_ENABLED() || shape.is_scalar_loop() ? batch * steps : steps / 8);
}

// Each of the next functions says why a product is left to the op's own kernel,
// or returns null.

inline const char* reduced_obstacle(const TensorBase& A, const TensorBase& B) {
  const ProductShape shape(A, B);
  const int64_t k = shape.k, n = shape.n, longer = std::max(k, n);
  const bool is_half = A.scalar_type() == kHalf, is_batch = A.dim() > 2;
  // These are the x86 processors on which oneDNN has no code for the dtype.
  const bool is_slow =
      kKnowsRoundingOfAten && (!has_avx512() || (is_half && has_weak_blas()));
  if (AT_MKLDNN_ENABLED() && !is_slow) {
    // With more terms, it wins for tall matrices.
    const bool is_long_dot = n == 1 && k >= 32 && prefers_dots(A, B);
    const bool gains = is_batch ? longer <= 8 || (k <= 6 && n <= 16) ||
            (longer <= 512 && (k <= 4 || is_long_dot))
                                : longer <= 8 && k * n < 50;
    return gains
        ? nullptr
        : "oneDNN is as fast for 16-bit products with so large a right matrix";
  }
  // Without oneDNN, float16 is too slow for a network to be trained in it.
  if (!is_half &&
      (is_batch ? shape.is_like_attention() : longer >= kNetworkWidth)) {
    return kKeepsNetworkBits;
  }
  return longer > kMaxLaneSize && (std::min(k, n) > 16 || longer > 512)
      ? "in 16 bits, tiles take a right matrix up to 64x64, 16x512 or 512x16"
      : nullptr;
}

inline const char* complex_obstacle(const TensorBase& A, ProductShape shape) {
  if (!kKnowsRoundingOfAten) {
    return "complex products have a kernel only on x86-64";
  }
  if (A.dim() > 2 && shape.is_scalar_loop()) {
    return nullptr;
  }
  if (!has_weak_blas()) {
    return A.dim() > 2 && !AT_MKL_ENABLED() && std::max(shape.k, shape.n) <= 8
        ? nullptr
        : "this BLAS is as fast for complex products of this size";
  }
  // The BLAS is near its peak beyond 8, but a weak one has narrower registers.
  return std::min(shape.k, shape.n) > (has_avx512() ? 16 : 8)
      ? "the BLAS is as fast unless a complex right matrix is thin"
      : nullptr;
}

inline const char* weak_bmm_obstacle(const TensorBase& B, ProductShape shape) {
  const int64_t k = shape.k, n = shape.n;
  if (k > (shape.has_few_columns() ? 4096 : 512)) {
    return "the inner side is long, and only the BLAS shares it among threads";
  }
  if (!has_dense_rows(B) && n > 32 && k > 16) {
    return "the right matrix is too large to be copied into dense rows";
  }
  if (shape.has_few_rows() && !B.is_complex()) {
    return nullptr;
  }
  if (std::min(k, n) > 16 && std::max(k, n) > kMaxLaneSize) {
    return "the right matrix is neither small nor thin, so the BLAS is as fast";
  }
  // This counts if storing the result is most of the work.
  return k <= 8 && n * B.element_size() % 4096 == 0
      ? "the result's rows lie whole pages apart, and would collide in the "
        "cache"
      : nullptr;
}

inline const char* bmm_obstacle(const TensorBase& A, const TensorBase& B) {
  const ProductShape shape(A, B);
  if (isReducedFloatingType(A.scalar_type())) {
    return reduced_obstacle(A, B);
  }
  if (A.is_complex()) {
    const char* const obstacle = complex_obstacle(A, shape);
    if (obstacle || !has_weak_blas()) {
      return obstacle;
    }
  }
  if (shape.is_like_attention() && misses_fused_sums(A, B)) {
    return kKeepsNetworkBits;
  }
  if (has_weak_blas()) {
    return weak_bmm_obstacle(B, shape);
  }
  if (shape.is_scalar_loop() || (shape.n == 1 && shape.k <= kMaxLaneSize)) {
    return nullptr;
  }
  // Without MKL, the op's own kernel pays for a call to addmm for each matrix.
  if (std::max(shape.k, shape.n) > (AT_MKL_ENABLED() ? 8 : 24)) {
    return "this BLAS is as fast unless the right matrix is tiny";
  }
  return A.scalar_type() == kFloat && shape.is_like_attention()
      ? kKeepsNetworkBits
      : nullptr;
}

// A BLAS does well on a single product unless its result is thin.
inline const char* mm_obstacle(const TensorBase& A, const TensorBase& B) {
  const ProductShape shape(A, B);
  const int64_t k = shape.k, n = shape.n;
  if (isReducedFloatingType(A.scalar_type())) {
    return reduced_obstacle(A, B);
  }
  if (const char* obstacle =
          A.is_complex() ? complex_obstacle(A, shape) : nullptr) {
    return obstacle;
  }
  if (!has_weak_blas()) {
    return k < 2 || n < 2 || k > 8 || n > 4
        ? "this BLAS is as fast unless the right matrix is 2x2 to 8x4"
        : nullptr;
  }
  if (n == 1 && k >= 8) {
    return "the BLAS is as fast for a matrix times a long vector";
  }
  const bool is_small = shape.has_few_columns() ? k <= kLongestRoundedSum
                                                : k <= 32 &&
          (n <= (k <= 16 ? 32 : 16) ||
           (shape.has_few_rows() && !A.is_complex()));
  if (!is_small) {
    return "the BLAS is as fast for a single product with so large a right "
           "matrix";
  }
  if (std::max(k, n) >= kNetworkWidth && misses_fused_sums(A, B)) {
    return kKeepsNetworkBits;
  }
  const bool spares_networks = shape.has_few_columns()
      ? k < kNetworkWidth || (has_dense_rows(B) && (n <= 4 || n == 8))
      : k <= 3 || (shape.has_few_rows() ? k < 8 : std::max(k, n) <= 16);
  return A.scalar_type() == kFloat && !spares_networks ? kKeepsNetworkBits
                                                       : nullptr;
}

// The BLAS scales an operand by alpha, where tiles scale the sum. Only a power
// of two rounds alike in both.
inline const char*
alpha_obstacle(const TensorBase& A, const TensorBase& B, const Scalar& alpha) {
  int exponent = 0;
  return A.scalar_type() == kFloat && ProductShape(A, B).is_like_attention() &&
          std::abs(std::frexp(alpha.toDouble(), &exponent)) != 0.5
      ? kKeepsNetworkBits
      : nullptr;
}

// For a product that has no obstacle.
inline Tiling bmm_tiling(const TensorBase& A, const TensorBase& B) {
  // A register of a tile holds one row of the result, or with AVX-512 up to 16
  // real entries of a few rows. If that is only one or two numbers and the
  // matrices are tiny, lanes are faster, since they fill the register. They
  // cannot stand in for dot products, which add in another order, and they
  // would need a copy of a conjugated operand.
  const ProductShape shape(A, B);
  const int64_t most = std::max({shape.m, shape.k, shape.n});
  const bool is_packed =
      has_avx512() && !A.is_complex() && shape.m * shape.k <= 16;
  const bool is_narrow = !is_packed &&
      (most <= 2 ||
       (toRealValueType(A.scalar_type()) == kFloat && shape.n == 1 &&
        most <= 8));
  const bool suits_lanes = is_narrow && !prefers_dots(A, B) && !A.is_conj() &&
      !B.is_conj() && !isReducedFloatingType(A.scalar_type());
  return suits_lanes ? Tiling::BeatsLibrary : Tiling::BeatsLanes;
}

} // namespace at::native::batched
