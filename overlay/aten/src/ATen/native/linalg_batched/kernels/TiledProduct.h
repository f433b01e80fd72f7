#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// Note [Products in tiles]
// A product of small or thin matrices needs no transposes into lanes. A tile of
// the result stays in registers, each of which holds part of a row. It gains an
// entry of A times a row of B at each step, so A may have any strides. B is
// gathered first if its rows are not dense. Where the inner side is long and
// dense in both operands, the registers run along that side instead.
//
// The order of each sum depends on its length and on `by_dots` alone, and not
// on the size of the tile, on the batch or on the threads.

namespace at::native {
namespace batched {

// Wider registers would spend more time on adding up their lanes.
constexpr int kDotBytes = 32;
// So few entries of B are gathered by a plain loop, which needs no setup.
constexpr int64_t kFewGathered = 128;

// C := beta C + alpha A B, where C is not read if beta is zero. The matrices
// are real and not empty, the rows of C are dense, and C overlaps neither A nor
// B.
struct RealProduct {
  MatrixBatch A, B, C;
  double beta, alpha;
  // Whether the registers run along the inner side. That side then has to be
  // dense in A and in B, and take at least kDotBytes.
  bool by_dots;
  // See Workload.
  int64_t own_threads;

  RealProduct transposed() const {
    return {
        B.transposed(),
        A.transposed(),
        C.transposed(),
        beta,
        alpha,
        by_dots,
        own_threads};
  }
};

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::RealProduct&), tiled_product_stub)

} // namespace at::native
