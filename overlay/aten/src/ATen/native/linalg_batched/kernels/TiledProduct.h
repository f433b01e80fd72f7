#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>

// Note [Products in tiles]
// A product of small or thin matrices needs no transposes into lanes. A tile of
// the result stays in registers, each of which holds part of a row. It gains an
// entry of A times a row of B at each step, so A may have any strides. B is
// gathered first if its rows are not dense. Where the inner side is long and
// dense in both operands, the registers run along that side instead. Where rows
// are very short, a register holds several rows or even several matrices.
//
// Operands of 16 bits are widened to float, a few matrices at a time, and the
// result is rounded once.
//
// The order of each sum depends on its length and on the Summation alone, and
// not on the size of the tile, on the batch or on the threads.

namespace at::native {
namespace batched {

// Wider registers would spend more time on adding up their lanes.
constexpr int kDotBytes = 32;
// So few entries of B are gathered by a plain loop, which needs no setup.
constexpr int64_t kFewGathered = 128;
// A rounded sum of up to this many terms is taken in one part.
constexpr int64_t kLongestRoundedSum = 512;

enum class Summation {
  // Term by term, with a fused multiply-add. This is not for complex doubles.
  Fused,
  // Term by term, with each product rounded before it is added.
  Rounded,
  // Each lane of a register sums some of the terms. The inner side has to be
  // dense in A and in B, and take at least kDotBytes.
  Dots,
};

// C := beta C + alpha A B, where C is not read if beta is zero. The matrices
// are not empty, the rows of C are dense, and C overlaps neither A nor B.
struct TiledProduct {
  MatrixBatch A, B, C;
  bool conjugates_A, conjugates_B;
  c10::complex<double> beta, alpha;
  Summation summation;
  // See Workload.
  int64_t own_threads;

  TiledProduct transposed() const {
    return {
        B.transposed(),
        A.transposed(),
        C.transposed(),
        conjugates_B,
        conjugates_A,
        beta,
        alpha,
        summation,
        own_threads};
  }
};

} // namespace batched

DECLARE_DISPATCH(void (*)(const batched::TiledProduct&), tiled_product_stub)

} // namespace at::native
