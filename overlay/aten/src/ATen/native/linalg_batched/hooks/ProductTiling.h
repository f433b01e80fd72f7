#pragma once

#include <ATen/Config.h>
#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <algorithm>

// Which products gain from Note [Products in tiles]. The limits come from
// timing 1,300 drawn shapes and layouts against MKL on an AMD EPYC, once with
// the code that MKL takes there and once with its code for Intel's processors.

namespace at::native::batched {

// A is m x k and B is k x n.
struct ProductShape {
  int64_t m, k, n;

  // Beyond these sides, a BLAS's blocking for the caches starts to count.
  bool fits_tiles() const {
    const int64_t least = std::min({m, k, n}), most = std::max({m, k, n});
    return most <= kMaxLaneSize ||
        (least <= 16 && m + k + n - least - most <= 512);
  }
};

// MKL leaves its code for small matrices unused on other processors.
inline bool has_weak_blas() {
  return AT_MKL_ENABLED() && !has_mkl_on_intel();
}

inline Tiling bmm_tiling(
    const TensorBase& A,
    const TensorBase& B,
    int64_t batch,
    ProductShape shape) {
  const auto [m, k, n] = shape;
  if (A.is_complex() || !shape.fits_tiles()) {
    return Tiling::Unable;
  }
  const int64_t work = m * k * n;
  // The op's own kernel is a scalar loop below this. Above it, and without MKL,
  // it makes a call to addmm for each matrix.
  const bool is_scalar = work < 400;
  const bool own_kernel_is_weak =
      has_weak_blas() || (!AT_MKL_ENABLED() && work <= 16384);
  const bool gathers = n > 1 && k > 1 && B.stride(-1) != 1 &&
      (A.stride(-1) != 1 || std::min(m, n) > 2);
  const bool wins = own_kernel_is_weak
      ? n <= 32 || !gathers || (m >= 16 && k <= 16)
      : is_scalar || (n == 1 && m > 4) || (n <= 8 && k <= 8 && m >= 8);
  // Threads share out the result, but never the inner side.
  const bool are_too_few = batch * work < (is_scalar ? 1000 : 4000) ||
      (batch < 8 && (k > 512 || n > 32 || (gathers && m < 32)));
  if (!wins || are_too_few) {
    return Tiling::Slow;
  }
  // Such rows fill too little of a register.
  const int64_t most = std::max({m, k, n});
  const bool is_narrow =
      most <= 2 || (A.scalar_type() == kFloat && n == 1 && most <= 8);
  return is_narrow ? Tiling::BeatsLibrary : Tiling::BeatsLanes;
}

// A BLAS does well on one product unless its result has many short rows.
inline bool mm_gains_from_tiles(ProductShape shape) {
  const auto [m, k, n] = shape;
  return m >= 256 && n > 1 && k > 1 &&
      (has_weak_blas() ? std::min(k, n) <= 16 && std::max(k, n) <= 32
                       : n <= 4 && k <= 8);
}

} // namespace at::native::batched
