#pragma once

#include <c10/macros/Macros.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

// Note [Lane types]
// The algorithms in this folder are written for one matrix, over a lane type V
// that stands for one real entry. V is a SIMD register that holds the same
// entry of several matrices (cpu/linalg_batched/Simd.h), or one number on a GPU
// (cuda/linalg_batched/Scalar.cuh). For LU and for the choice of signs, float
// and double will do too. An entry type E is V or Complex<V>.
//
// A lane type is constructible from a number and has + - * /, the comparisons
// == and >, which give a mask, and the functions below. Data goes through
// select(), and steers a branch only by any(mask), to skip work that would
// change no lane. No lane can therefore affect another.
//
// Row numbers are held in V too, so that one kind of mask serves everywhere.

#define BATCHED_INLINE C10_HOST_DEVICE C10_ALWAYS_INLINE

// Precedes loops over a register tile, whose trip count is a constant.
#if defined(__CUDACC__) || defined(__clang__)
#define BATCHED_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define BATCHED_UNROLL _Pragma("GCC unroll 16")
#else
#define BATCHED_UNROLL
#endif

// Marks a large function that has many callers. A CPU has one copy of it. On a
// GPU a call would put its arguments on the stack, which is slow memory.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define BATCHED_SUBROUTINE BATCHED_INLINE
#else
#define BATCHED_SUBROUTINE C10_NOINLINE
#endif

// The same for the steps of a solver that is too large to compile in one piece.
// A GPU calls these too.
#define BATCHED_OUTLINED C10_HOST_DEVICE C10_NOINLINE

// Makes the optimizer forget what it knows of a pointer's value.
#if defined(__GNUC__) && !defined(__CUDACC__) && !defined(__HIPCC__)
#define BATCHED_FORGET(pointer) asm volatile("" : "+r"(pointer))
#else
#define BATCHED_FORGET(pointer)
#endif

namespace at::native::batched {

// A size, or a place in a matrix. A GPU's integers have 32 bits, and wider ones
// cost its kernels up to a third more time.
#if defined(__CUDACC__) || defined(__HIPCC__)
using Index = int32_t;
#else
using Index = int64_t;
#endif

template <typename T>
using if_scalar_t = std::enable_if_t<std::is_floating_point_v<T>, T>;

template <typename T>
BATCHED_INLINE if_scalar_t<T> select(bool mask, T yes, T no) {
  return mask ? yes : no;
}

BATCHED_INLINE bool any(bool mask) {
  return mask;
}

// c - a * b
template <typename T>
BATCHED_INLINE if_scalar_t<T> fnmadd(T a, T b, T c) {
  return c - a * b;
}

// c + a * b
template <typename T>
BATCHED_INLINE if_scalar_t<T> fmadd(T a, T b, T c) {
  return c + a * b;
}

// The size by which LAPACK compares pivots.
template <typename T>
BATCHED_INLINE if_scalar_t<T> abs1(T x) {
  return std::abs(x);
}

// a where a > b, else b. A NaN in a is thus passed over, and one in b stays.
template <typename T>
BATCHED_INLINE if_scalar_t<T> larger(T a, T b) {
  return a > b ? a : b;
}

// Whether V holds the entry of one matrix only. A row number in it then
// converts to an int, and can serve as an index.
template <typename V>
constexpr bool kHasOneLane = false;

// Two plain numbers are aligned as a pair, so that one instruction moves both.
template <typename V>
struct alignas(kHasOneLane<V> ? 2 * sizeof(V) : alignof(V)) Complex {
  V re, im;

  Complex() = default;
  BATCHED_INLINE explicit Complex(V real) : re(real), im(0) {}
  BATCHED_INLINE Complex(V real, V imag) : re(real), im(imag) {}
};

template <typename E>
struct RealOf {
  using type = E;
};
template <typename V>
struct RealOf<Complex<V>> {
  using type = V;
};
template <typename E>
using real_t = typename RealOf<E>::type;

template <typename E>
constexpr bool is_complex_v = !std::is_same_v<E, real_t<E>>;

template <typename E>
using mask_t = decltype(real_t<E>(0) == real_t<E>(0));

// Turns a plain number into an entry. An entry stays as it is.
template <typename E, typename S>
BATCHED_INLINE E in_every_lane(S x) {
  if constexpr (is_complex_v<S>) {
    return {real_t<E>(x.re), real_t<E>(x.im)};
  } else {
    return E(real_t<E>(x));
  }
}

template <typename Mask, typename V>
BATCHED_INLINE Complex<V> select(Mask mask, Complex<V> yes, Complex<V> no) {
  return {select(mask, yes.re, no.re), select(mask, yes.im, no.im)};
}

// Swaps a and b where the mask is set. In those lanes a still equals old_a,
// which lets the swaps of one a with many b overlap.
template <typename Mask, typename V>
BATCHED_INLINE void swap_where(Mask mask, V old_a, V& a, V& b) {
  a = select(mask, b, a);
  b = select(mask, old_a, b);
}

template <typename Mask, typename V>
BATCHED_INLINE void
swap_where(Mask mask, Complex<V> old_a, Complex<V>& a, Complex<V>& b) {
  swap_where(mask, old_a.re, a.re, b.re);
  swap_where(mask, old_a.im, a.im, b.im);
}

template <typename V>
BATCHED_INLINE Complex<V> operator+(Complex<V> a, Complex<V> b) {
  return {a.re + b.re, a.im + b.im};
}

template <typename V>
BATCHED_INLINE Complex<V> operator-(Complex<V> a, Complex<V> b) {
  return {a.re - b.re, a.im - b.im};
}

template <typename V>
BATCHED_INLINE Complex<V> operator*(Complex<V> a, Complex<V> b) {
  return {fnmadd(a.im, b.im, a.re * b.re), fmadd(a.im, b.re, a.re * b.im)};
}

template <typename V>
BATCHED_INLINE Complex<V> operator*(Complex<V> a, V b) {
  return {a.re * b, a.im * b};
}

template <typename V>
BATCHED_INLINE Complex<V> operator/(Complex<V> a, V b) {
  return {a.re / b, a.im / b};
}

template <typename V>
BATCHED_INLINE Complex<V> fnmadd(Complex<V> a, Complex<V> b, Complex<V> c) {
  return {
      fmadd(a.im, b.im, fnmadd(a.re, b.re, c.re)),
      fnmadd(a.im, b.re, fnmadd(a.re, b.im, c.im))};
}

template <typename V>
BATCHED_INLINE Complex<V> fmadd(Complex<V> a, Complex<V> b, Complex<V> c) {
  return {
      fnmadd(a.im, b.im, fmadd(a.re, b.re, c.re)),
      fmadd(a.im, b.re, fmadd(a.re, b.im, c.im))};
}

template <typename E>
BATCHED_INLINE E conj(E x) {
  if constexpr (is_complex_v<E>) {
    x.im = -x.im;
  }
  return x;
}

template <typename E>
BATCHED_INLINE real_t<E> real_part(E x) {
  if constexpr (is_complex_v<E>) {
    return x.re;
  } else {
    return x;
  }
}

template <typename V>
BATCHED_INLINE V abs1(Complex<V> z) {
  return abs1(z.re) + abs1(z.im);
}

// The larger part in size. z divided by it can be squared safely.
template <typename V>
BATCHED_INLINE V scale_of(Complex<V> z) {
  return larger(abs1(z.re), abs1(z.im));
}

// sum + |x|^2
template <typename E>
BATCHED_INLINE real_t<E> add_square(E x, real_t<E> sum) {
  if constexpr (is_complex_v<E>) {
    return fmadd(x.im, x.im, fmadd(x.re, x.re, sum));
  } else {
    return fmadd(x, x, sum);
  }
}

template <typename V>
BATCHED_INLINE V squared_modulus(Complex<V> z) {
  return fmadd(z.im, z.im, z.re * z.re);
}

} // namespace at::native::batched
