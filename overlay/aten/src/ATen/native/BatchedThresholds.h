#pragma once

#include <cstdint>

namespace at::native::batched {

// A matrix belongs to the first tier that its size does not exceed.
constexpr int64_t kSizeTiers[] = {4, 8, 16, 24, 32, 48, 64};
// The first of two rows after those of the ops: for the LU family, and for the
// others. One applies beside the op's own row when a call has more than two
// right-hand sides.
constexpr int kManyRightHandSides = 20;
// Far beyond the 128 that those rows are measured with, as in a folded call,
// LAPACK's overhead no longer counts, and lanes need to be full on two threads.
constexpr int64_t kMostMeasuredRightHandSides = 512;
constexpr int16_t kTwoFullGroups = 32;
// LU and its solves amplify the routes' different rounding by the condition
// number. In float32 a small vmap would then differ visibly from a loop, so a
// few matrices take the route of one, although lanes would be faster.
constexpr int16_t kFewestFloatSystems = 8;
constexpr int16_t kNever = INT16_MAX;
// MKL's small products are faster on Intel's processors. By dtype, the largest
// side at which lanes still beat them on two cores of a Xeon with AVX-512:
//   aten-overlay bench --ops bmm baddbmm --sizes 7-16 --route lanes
constexpr int64_t kLargestProductOnIntel[] = {12, 8, 13, 11};

// The smallest batch that goes to lanes, by instruction set, op, dtype and
// tier. From that batch on, lanes beat the other routes by 15% at the tier's
// largest size. Each instruction set's block is the output of
//   ATEN_CPU_CAPABILITY=<set> aten-overlay bench --thresholds --rounds <1 to 3>
// on two cores of an AMD EPYC (Zen 4), with torch 2.13.0 and its MKL.
// clang-format off
constexpr int16_t kSmallestBatch[3][22][4][7] = {
  { // AVX-512
    { // lu_factor
      {5, 3, 2, 3, 5, 9, 65}, // float32
      {2, 2, 2, 5, 5, 9, 65}, // float64
      {2, 2, 3, 9, 9, 65, 65}, // complex64
      {3, 2, 2, 5, 9, 33, 33}, // complex128
    },
    { // lu_solve
      {9, 5, 5, 5, 65, 65, 65}, // float32
      {5, 3, 5, 5, 65, 65, 65}, // float64
      {5, 5, 5, 33, 33, 33, 65}, // complex64
      {3, 3, 3, 5, 33, 33, 33}, // complex128
    },
    { // solve
      {1, 1, 2, 3, 5, 9, 129}, // float32
      {1, 1, 1, 2, 3, 5, 33}, // float64
      {1, 1, 2, 5, 33, 33, 65}, // complex64
      {1, 1, 2, 3, 9, 17, 65}, // complex128
    },
    { // inv
      {1, 1, 1, 2, 3, 3, 3}, // float32
      {1, 1, 1, 2, 3, 5, 5}, // float64
      {1, 1, 2, 5, 5, 9, 17}, // complex64
      {1, 1, 1, 3, 3, 9, 17}, // complex128
    },
    { // det
      {1, 1, 1, 1, 1, 2, 9}, // float32
      {1, 1, 1, 1, 1, 3, 5}, // float64
      {1, 1, 1, 1, 2, 9, 65}, // complex64
      {1, 1, 1, 1, 3, 5, 17}, // complex128
    },
    { // slogdet
      {1, 1, 1, 1, 1, 3, 5}, // float32
      {1, 1, 1, 1, 1, 2, 5}, // float64
      {1, 1, 1, 1, 1, 5, 9}, // complex64
      {1, 1, 1, 1, 1, 5, 33}, // complex128
    },
    { // cholesky
      {1, 1, 2, 1, 2, 2, 65}, // float32
      {1, 1, 2, 2, 3, 1, 5}, // float64
      {1, 1, 2, 3, 5, 5, 5}, // complex64
      {1, 1, 2, 2, 3, 3, 3}, // complex128
    },
    { // cholesky_solve
      {1, 1, 1, 1, 1, 2, 2}, // float32
      {1, 1, 1, 1, 1, 2, 2}, // float64
      {1, 1, 1, 1, 2, 5, 9}, // complex64
      {1, 1, 1, 1, 2, 3, 3}, // complex128
    },
    { // cholesky_inverse
      {1, 1, 1, 2, 2, 3, 9}, // float32
      {1, 1, 1, 2, 2, 2, 3}, // float64
      {1, 1, 2, 3, 3, 5, 9}, // complex64
      {1, 1, 2, 2, 3, 5, 17}, // complex128
    },
    { // solve_triangular
      {3, 3, 9, 33, 33, 129, kNever}, // float32
      {1, 1, 5, 129, 257, kNever, kNever}, // float64
      {5, 2, 2, 9, 65, 129, kNever}, // complex64
      {1, 2, 33, 5, 33, 129, kNever}, // complex128
    },
    { // qr
      {1, 1, 1, 2, 3, 5, 9}, // float32
      {1, 1, 1, 1, 3, 5, 9}, // float64
      {1, 1, 1, 3, 9, 5, 9}, // complex64
      {1, 1, 1, 3, 3, 5, 3}, // complex128
    },
    { // geqrf
      {3, 1, 2, 2, 3, 5, 5}, // float32
      {1, 1, 2, 2, 2, 5, 17}, // float64
      {1, 1, 2, 3, 5, 9, 17}, // complex64
      {1, 1, 2, 3, 5, 5, 5}, // complex128
    },
    { // householder_product
      {1, 1, 2, 2, 3, 5, 17}, // float32
      {1, 1, 2, 2, 3, 5, 17}, // float64
      {1, 3, 5, 5, 5, 9, 9}, // complex64
      {1, 1, 2, 3, 5, 5, 3}, // complex128
    },
    { // ormqr
      {1, 1, 1, 1, 1, 1, 2}, // float32
      {1, 1, 1, 1, 1, 1, 1}, // float64
      {1, 1, 1, 2, 3, 1, 1}, // complex64
      {1, 1, 1, 1, 2, 1, 1}, // complex128
    },
    { // lstsq
      {3, 1, 2, 2, 5, 5, 5}, // float32
      {2, 1, 1, 2, 2, 3, 5}, // float64
      {1, 1, 2, 3, 5, 5, 65}, // complex64
      {2, 2, 2, 2, 2, 3, 3}, // complex128
    },
    { // eigh
      {2, 1, 1, 3, 3, 9, 9}, // float32
      {1, 1, 2, 3, 3, 5, 9}, // float64
      {1, 2, 3, 5, 5, 9, 9}, // complex64
      {1, 1, 3, 5, 5, 5, 9}, // complex128
    },
    { // eigvalsh
      {1, 1, 1, 3, 3, 5, 5}, // float32
      {1, 1, 2, 3, 2, 3, 3}, // float64
      {1, 1, 1, 3, 3, 5, 5}, // complex64
      {1, 1, 2, 2, 3, 5, 3}, // complex128
    },
    { // svd
      {1, 1, 3, 3, 9, 9, 9}, // float32
      {1, 1, 2, 3, 3, 5, 9}, // float64
      {1, 5, 5, 9, 9, 9, 17}, // complex64
      {1, 1, 3, 5, 5, 5, 9}, // complex128
    },
    { // svdvals
      {1, 1, 2, 2, 3, 3, 5}, // float32
      {1, 1, 2, 2, 2, 3, 5}, // float64
      {1, 1, 2, 3, 3, 5, 5}, // complex64
      {1, 1, 2, 3, 3, 3, 5}, // complex128
    },
    { // bmm
      {17, 9, 257, kNever, kNever, kNever, kNever}, // float32
      {17, 5, 33, kNever, kNever, kNever, kNever}, // float64
      {17, 9, 1025, kNever, kNever, kNever, kNever}, // complex64
      {9, 5, 129, kNever, kNever, kNever, kNever}, // complex128
    },
    { // many right-hand sides, LU
      {1, 2, 3, 3, 3, 3, 5}, // float32
      {1, 2, 3, 5, 5, 9, 9}, // float64
      {3, 3, 9, 9, 9, 17, 17}, // complex64
      {2, 2, 5, 5, 5, 33, 33}, // complex128
    },
    { // many right-hand sides, others
      {2, 2, 3, 3, 5, 5, 9}, // float32
      {2, 2, 2, 5, 5, 5, 9}, // float64
      {3, 5, 9, 9, 9, 17, kNever}, // complex64
      {3, 5, 5, 5, 5, 5, 9}, // complex128
    },
  },
  { // AVX2
    { // lu_factor
      {3, 2, 2, 3, 5, 5, 5}, // float32
      {9, 2, 2, 2, 3, 5, 33}, // float64
      {3, 2, 3, 33, 129, kNever, kNever}, // complex64
      {3, 2, 3, 17, 257, kNever, kNever}, // complex128
    },
    { // lu_solve
      {17, 5, 5, 5, 33, 33, 65}, // float32
      {9, 3, 3, 65, 65, 65, kNever}, // float64
      {2, 2, 3, 5, 9, 9, 17}, // complex64
      {2, 2, 3, 33, 9, 17, 17}, // complex128
    },
    { // solve
      {1, 1, 1, 2, 3, 5, 9}, // float32
      {1, 1, 1, 2, 3, 3, 33}, // float64
      {1, 1, 2, 5, 65, 65, 257}, // complex64
      {1, 1, 2, 5, 257, kNever, kNever}, // complex128
    },
    { // inv
      {1, 1, 1, 1, 2, 3, 3}, // float32
      {1, 1, 1, 1, 1, 3, 3}, // float64
      {1, 1, 2, 5, 5, 33, 33}, // complex64
      {1, 1, 2, 3, 3, 9, 33}, // complex128
    },
    { // det
      {1, 1, 1, 1, 1, 2, 5}, // float32
      {1, 1, 1, 1, 1, 2, 3}, // float64
      {1, 129, 1, 2, 9, 129, kNever}, // complex64
      {1, 1, 1, 1, 129, kNever, kNever}, // complex128
    },
    { // slogdet
      {1, 1, 1, 1, 1, 2, 3}, // float32
      {1, 1, 1, 1, 1, 2, 3}, // float64
      {1, 1, 1, 1, 5, 65, 257}, // complex64
      {1, 1, 1, 1, 17, 257, kNever}, // complex128
    },
    { // cholesky
      {1, 1, 1, 2, 2, 3, 3}, // float32
      {1, 1, 2, 1, 2, 9, kNever}, // float64
      {1, 9, 1, 3, 2, 5, 5}, // complex64
      {1, 2, 1, 2, 2, 3, 3}, // complex128
    },
    { // cholesky_solve
      {1, 1, 1, 1, 1, 2, 2}, // float32
      {1, 1, 1, 1, 1, 2, 2}, // float64
      {1, 1, 1, 2, 1, 3, 5}, // complex64
      {1, 1, 1, 1, 1, 3, 2}, // complex128
    },
    { // cholesky_inverse
      {1, 1, 1, 2, 1, 3, 2}, // float32
      {1, 1, 1, 2, 1, 1, 5}, // float64
      {1, 1, 2, 2, 2, 3, 3}, // complex64
      {1, 1, 1, 2, 2, 2, 3}, // complex128
    },
    { // solve_triangular
      {1, 1, 2, 2, 129, kNever, kNever}, // float32
      {3, 1, 3, 2, 257, kNever, kNever}, // float64
      {1, 3, 5, 17, 33, 65, kNever}, // complex64
      {5, 1, 3, 17, 17, 65, 65}, // complex128
    },
    { // qr
      {1, 1, 1, 1, 1, 3, 3}, // float32
      {1, 1, 1, 1, 1, 1, 3}, // float64
      {1, 1, 1, 3, 3, 3, 9}, // complex64
      {1, 1, 1, 2, 2, 2, 2}, // complex128
    },
    { // geqrf
      {3, 1, 3, 1, 1, 2, 2}, // float32
      {1, 1, 1, 1, 2, 2, 2}, // float64
      {1, 1, 1, 2, 2, 5, 5}, // complex64
      {1, 1, 1, 2, 2, 3, 3}, // complex128
    },
    { // householder_product
      {1, 1, 1, 1, 2, 2, 3}, // float32
      {1, 1, 1, 2, 1, 3, 3}, // float64
      {1, 1, 2, 5, 5, 5, 5}, // complex64
      {1, 1, 1, 2, 2, 1, 2}, // complex128
    },
    { // ormqr
      {1, 1, 1, 1, 1, 1, 1}, // float32
      {1, 1, 1, 1, 17, 1, 1}, // float64
      {1, 1, 1, 1, 1, 1, 1}, // complex64
      {1, 1, 1, 1, 1, 1, 1}, // complex128
    },
    { // lstsq
      {2, 2, 2, 1, 1, 3, 3}, // float32
      {2, 2, 1, 2, 1, 2, 2}, // float64
      {3, 1, 1, 2, 3, 3, 3}, // complex64
      {1, 1, 1, 1, 2, 1, 2}, // complex128
    },
    { // eigh
      {1, 1, 1, 1, 3, 3, 5}, // float32
      {1, 1, 1, 1, 2, 3, 3}, // float64
      {1, 1, 3, 5, 9, 9, 9}, // complex64
      {1, 1, 3, 3, 9, 17, 17}, // complex128
    },
    { // eigvalsh
      {1, 1, 1, 2, 9, 3, 3}, // float32
      {1, 1, 1, 2, 2, 3, 3}, // float64
      {1, 1, 2, 2, 2, 3, 3}, // complex64
      {1, 1, 1, 2, 2, 2, 2}, // complex128
    },
    { // svd
      {1, 1, 1, 2, 3, 3, 5}, // float32
      {1, 1, 1, 1, 1, 3, 3}, // float64
      {1, 2, 3, 5, 9, 9, 9}, // complex64
      {1, 1, 3, 5, 5, 17, 3}, // complex128
    },
    { // svdvals
      {1, 1, 1, 2, 3, 3, 3}, // float32
      {1, 1, 1, 2, 2, 3, 3}, // float64
      {1, 1, 1, 2, 3, 3, 3}, // complex64
      {1, 1, 1, 3, 3, 2, 2}, // complex128
    },
    { // bmm
      {9, 2, kNever, kNever, kNever, kNever, kNever}, // float32
      {17, 2, 33, kNever, kNever, kNever, kNever}, // float64
      {17, 2, kNever, kNever, kNever, kNever, kNever}, // complex64
      {17, 2, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
    { // many right-hand sides, LU
      {1, 2, 2, 3, 3, 3, 3}, // float32
      {1, 2, 3, 3, 3, 3, 5}, // float64
      {1, 3, 3, 5, 5, 9, 33}, // complex64
      {1, 2, 3, 3, 3, 17, 33}, // complex128
    },
    { // many right-hand sides, others
      {1, 1, 1, 2, 2, 3, 5}, // float32
      {3, 1, 1, 2, 3, 3, 2}, // float64
      {1, 1, 3, 3, 5, 5, 9}, // complex64
      {1, 3, 3, 2, 3, 5, 9}, // complex128
    },
  },
  { // portable
    { // lu_factor
      {5, 3, 9, 17, 129, kNever, kNever}, // float32
      {9, 5, kNever, kNever, kNever, kNever, kNever}, // float64
      {3, 3, 65, 129, kNever, kNever, kNever}, // complex64
      {5, 33, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
    { // lu_solve
      {9, 3, 9, 33, 129, kNever, kNever}, // float32
      {257, 5, 9, kNever, kNever, kNever, kNever}, // float64
      {9, 129, 65, 33, 129, kNever, kNever}, // complex64
      {257, 1025, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
    { // solve
      {1, 1, 2, 17, 17, 257, kNever}, // float32
      {1, 1, kNever, kNever, kNever, kNever, kNever}, // float64
      {1, 1, 33, 33, 257, kNever, kNever}, // complex64
      {1, 1025, 1025, 257, kNever, kNever, kNever}, // complex128
    },
    { // inv
      {1, 1, 1, 2, 2, 2, 5}, // float32
      {1, 1, 1, 9, 257, kNever, kNever}, // float64
      {1, 1, 2, 17, 33, kNever, kNever}, // complex64
      {1, 1, 1025, 65, 129, kNever, kNever}, // complex128
    },
    { // det
      {1, 1, 1, 1, 1, 65, kNever}, // float32
      {1, 1, 1, 1, 1025, kNever, kNever}, // float64
      {1, 1, 1, 1, 65, kNever, kNever}, // complex64
      {1, 1, 1, 65, 1025, kNever, kNever}, // complex128
    },
    { // slogdet
      {1, 1, 1, 1, 1, 17, kNever}, // float32
      {1, 1, 1, 1, kNever, kNever, kNever}, // float64
      {1, 1, 1, 1, 2, kNever, kNever}, // complex64
      {1, 1, 1, 1, 257, kNever, kNever}, // complex128
    },
    { // cholesky
      {1, 1, 2, 2, 3, 3, 2}, // float32
      {1, 1, 5, 2, 1, 9, 9}, // float64
      {1, 1, 2, 3, 5, 5, 17}, // complex64
      {1, 1, 5, 17, 9, 17, 33}, // complex128
    },
    { // cholesky_solve
      {1, 1, 1, 1, 1, 9, 9}, // float32
      {1, 1, 1, 1, 1, 5, 17}, // float64
      {1, 1, 1, 1, 1, 2, 5}, // complex64
      {1, 1, 1, 1, 1, 2, 2}, // complex128
    },
    { // cholesky_inverse
      {1, 1, 1, 1, 1, 3, 3}, // float32
      {1, 1, 1, 1, 2, 2, 2}, // float64
      {1, 1, 1, 2, 3, 5, 17}, // complex64
      {1, 1, 2, 1, 17, kNever, kNever}, // complex128
    },
    { // solve_triangular
      {1, 1, 2, 129, kNever, kNever, kNever}, // float32
      {1, 1, kNever, kNever, kNever, kNever, kNever}, // float64
      {3, 1, 129, kNever, kNever, kNever, kNever}, // complex64
      {1, 1, 257, kNever, kNever, kNever, kNever}, // complex128
    },
    { // qr
      {1, 1, 1, 1, 1, 1, 9}, // float32
      {1, 1, 1, 1, 1, 1, 1}, // float64
      {1, 1, 1, 2, 9, 33, 33}, // complex64
      {1, 1, 1, 1, 5, 2, 9}, // complex128
    },
    { // geqrf
      {1, 1, 1, 2, 2, 2, 3}, // float32
      {1, 1, 1, 5, 2, 5, 5}, // float64
      {1, 1, 1, 9, 17, 5, 17}, // complex64
      {1, 1, 5, 5, 5, 2, 9}, // complex128
    },
    { // householder_product
      {1, 1, 1, 2, 2, 9, 3}, // float32
      {1, 1, 1, 1, 2, 5, 1}, // float64
      {1, 1, 2, 9, 33, 9, 33}, // complex64
      {1, 1, 1, 2, 3, 3, 17}, // complex128
    },
    { // ormqr
      {1, 1, 1, 1, 1, 1, 1}, // float32
      {1, 1, 1, 1, 1, 1, 1}, // float64
      {1, 1, 2, 1, 1, 1, 1}, // complex64
      {1, 1, 1, 17, 17, 1, 1}, // complex128
    },
    { // lstsq
      {2, 1, 1, 1, 1, 3, 3}, // float32
      {3, 2, 1, 1, 2, 1, 3}, // float64
      {1, 1, 2, 3, 5, 3, 65}, // complex64
      {1, 2, 1, 2, 2, 3, 3}, // complex128
    },
    { // eigh
      {1, 1, 1, 2, 1, 5, 3}, // float32
      {1, 1, 1, 3, 3, 65, kNever}, // float64
      {1, 1, 3, 2, 9, 5, 33}, // complex64
      {1, 1, 2, 2, 9, 65, 65}, // complex128
    },
    { // eigvalsh
      {1, 1, 1, 2, 2, 2, 3}, // float32
      {1, 1, 2, 2, 17, 33, 65}, // float64
      {1, 1, 1, 2, 5, 3, 3}, // complex64
      {1, 1, 1, 2, 2, 33, 2}, // complex128
    },
    { // svd
      {1, 1, 1, 2, 3, 3, 3}, // float32
      {1, 1, 1, 2, 3, 3, 65}, // float64
      {1, 1, 2, 17, 17, 17, 17}, // complex64
      {1, 1, 2, 2, 3, 17, 65}, // complex128
    },
    { // svdvals
      {1, 1, 1, 1, 3, 3, 3}, // float32
      {1, 1, 2, 2, 9, 3, 5}, // float64
      {1, 1, 2, 3, 2, 3, 5}, // complex64
      {1, 1, 1, 2, 5, 2, 3}, // complex128
    },
    { // bmm
      {17, kNever, kNever, kNever, kNever, kNever, kNever}, // float32
      {9, 2, kNever, kNever, kNever, kNever, kNever}, // float64
      {9, kNever, kNever, kNever, kNever, kNever, kNever}, // complex64
      {129, kNever, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
    { // many right-hand sides, LU
      {1, 2, 3, 3, 9, 2, 5}, // float32
      {5, kNever, kNever, kNever, kNever, kNever, kNever}, // float64
      {9, 17, 33, 33, 257, kNever, kNever}, // complex64
      {33, kNever, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
    { // many right-hand sides, others
      {1, 2, 2, 3, 2, 5, 17}, // float32
      {1, 1, 2, 17, 33, kNever, kNever}, // float64
      {2, 3, 17, 9, 17, kNever, kNever}, // complex64
      {9, 257, kNever, kNever, kNever, kNever, kNever}, // complex128
    },
  },
};
// clang-format on

} // namespace at::native::batched
