#pragma once

#include <ATen/native/cpu/linalg_batched/Transfer.h>
#include <ATen/native/linalg_batched/algorithms/Lu.h>
#include <ATen/native/linalg_batched/algorithms/LuFixed.h>

#include <utility>

// LU in SIMD lanes, for matrices whose leading dimension is scratch_ld(rows).
// Sizes that fit in 16 registers have code of their own: see LuFixed.h.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
constexpr int kMostFixedRows = is_complex_v<E> ? 8 : 16;

template <typename E, int M>
using FixedLuInScratch = FixedLu<E, M, scratch_ld(M)>;

template <typename E, typename Prefetch, int... I>
auto fixed_lu_factor(int64_t rows, std::integer_sequence<int, I...>) {
  static constexpr void (*kByRows[])(
      E*, int64_t, real_t<E>*, Pivoting, Prefetch) = {
      &FixedLuInScratch<E, I + 1>::template factor<Prefetch>...};
  return kByRows[rows - 1];
}

template <typename E, int... I>
auto fixed_lu_solve(
    int64_t rows,
    bool transpose,
    std::integer_sequence<int, I...>) {
  static constexpr void (*kByRows[][2])(
      const E*, const real_t<E>*, E*, int64_t) = {
      {&FixedLuInScratch<E, I + 1>::template solve<false>,
       &FixedLuInScratch<E, I + 1>::template solve<true>}...};
  return kByRows[rows - 1][transpose];
}

template <typename E, int... I>
auto fixed_lu_invert(int64_t rows, std::integer_sequence<int, I...>) {
  static constexpr void (*kByRows[])(
      const E*, const real_t<E>*, E, E*, real_t<E>*) = {
      &FixedLuInScratch<E, I + 1>::invert...};
  return kByRows[rows - 1];
}

template <typename E, typename Prefetch>
C10_ALWAYS_INLINE void factor_lu_in_lanes(
    Matrix<E> A,
    real_t<E>* pivots,
    Pivoting pivoting,
    Prefetch prefetch) {
  if (A.rows <= kMostFixedRows<E> && pivoting != Pivoting::None) {
    fixed_lu_factor<E, Prefetch>(
        A.rows, std::make_integer_sequence<int, kMostFixedRows<E>>{})(
        A.data, A.cols, pivots, pivoting, prefetch);
  } else {
    lu_factor(A, pivots, pivoting, prefetch);
  }
}

template <typename E>
C10_ALWAYS_INLINE void solve_lu_in_lanes(
    Matrix<E> LU,
    RowSwaps<real_t<E>> swaps,
    bool transpose,
    Matrix<E> B) {
  if (LU.rows <= kMostFixedRows<E> && !swaps.upwards) {
    fixed_lu_solve<E>(
        LU.rows,
        transpose,
        std::make_integer_sequence<int, kMostFixedRows<E>>{})(
        LU.data, swaps.pivots, B.data, B.cols);
  } else {
    lu_solve(LU, swaps, transpose, B);
  }
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
