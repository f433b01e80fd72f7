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
// The order of each sum depends on the shapes and strides alone, and not on the
// batch or the threads.

namespace at::native {
namespace batched {

// C := beta C + alpha A B, where C is not read if beta is zero. The matrices
// are real and not empty, the rows of C are dense, and C overlaps neither A nor
// B.
struct RealProduct {
  MatrixBatch A, B, C;
  double beta, alpha;
};

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::RealProduct&), tiled_product_stub)

} // namespace at::native
