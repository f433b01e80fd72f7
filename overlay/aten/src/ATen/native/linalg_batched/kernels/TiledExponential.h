#pragma once

#include <ATen/native/DispatchStub.h>
#include <c10/core/ScalarType.h>

// The exponential of one matrix is a chain of products in scratch memory. This
// kernel takes the place of BLAS for those.

namespace at::native {
namespace batched {

// The columns start at multiples of this many bytes, and are padded with zeros.
constexpr int64_t kPaddedColumnBytes = 64;

// C := A B, or C + A B, for square column-major matrices of this dtype.
struct PaddedProduct {
  ScalarType dtype;
  int64_t n, ld;
  void *C, *A, *B;
  bool adds;
  // Room for n columns, or 2n complex ones, that are longer than A's by
  // kPaddedColumnBytes.
  void* spare;
};

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::PaddedProduct&), padded_product_stub)

} // namespace at::native
