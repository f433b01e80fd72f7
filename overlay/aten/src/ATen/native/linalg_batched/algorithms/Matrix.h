#pragma once

#include <ATen/native/linalg_batched/algorithms/Lane.h>

namespace at::native::batched {

// A column-major matrix in memory that the caller owns. See Note [Lane types].
template <typename E>
struct Matrix {
  E* data;
  Index rows, cols, ld;

  BATCHED_INLINE E* column(Index j) const {
    return data + j * ld;
  }
  BATCHED_INLINE E& operator()(Index i, Index j) const {
    return data[i + j * ld];
  }
  // The entries from (i, j) down and to the right.
  BATCHED_INLINE Matrix from(Index i, Index j) const {
    return {data + i + j * ld, rows - i, cols - j, ld};
  }
  BATCHED_INLINE Matrix top_left(Index height, Index width) const {
    return {data, height, width, ld};
  }
};

// The columns of a matrix with any strides.
template <typename E>
struct Vectors {
  E* data;
  Index size, count, step, apart;

  BATCHED_INLINE E& operator()(Index i, Index k) const {
    return data[i * step + k * apart];
  }
  BATCHED_INLINE void multiply(Index k, E factor) const {
    for (Index i = 0; i < size; ++i) {
      // Adding zero keeps a zero from becoming negative.
      (*this)(i, k) = (*this)(i, k) * factor + E(real_t<E>(0));
    }
  }
};

template <typename E>
BATCHED_INLINE Vectors<E> columns_of(Matrix<E> A) {
  return {A.data, A.rows, A.cols, 1, A.ld};
}

// How many columns an inner loop keeps in registers. Sizes are run-time values
// over such tiles, so that the code does not grow with the largest size.
template <typename E>
constexpr int kTile = is_complex_v<E> ? 2 : 4;

// Calls f(j, width) for tiles that cover the columns [begin, end), with the
// width as a std::integral_constant.
template <int Width, typename F>
BATCHED_INLINE void for_each_tile(Index begin, Index end, const F& f) {
  for (; begin + Width <= end; begin += Width) {
    f(begin, std::integral_constant<int, Width>{});
  }
  if constexpr (Width > 1) {
    for_each_tile<Width - 1>(begin, end, f);
  }
}

// A team of one thread: see Note [Teams].
struct Solo {
  BATCHED_INLINE bool leads() const {
    return true;
  }
  BATCHED_INLINE void sync() const {}

  template <typename F>
  BATCHED_INLINE void share(Index begin, Index end, const F& f) const {
    for (Index j = begin; j < end; ++j) {
      f(j);
    }
  }

  template <typename E, typename F>
  BATCHED_INLINE void columns(Matrix<E> A, const F& f) const {
    f(0, A);
  }
};

// A(i, j) := f(i, j), column by column.
template <typename E, typename F>
BATCHED_INLINE void assign(Matrix<E> A, const F& f) {
  for (Index j = 0; j < A.cols; ++j) {
    for (Index i = 0; i < A.rows; ++i) {
      A(i, j) = f(i, j);
    }
  }
}

template <typename E>
BATCHED_INLINE void set_identity(Matrix<E> A) {
  using V = real_t<E>;
  assign(A, [](Index i, Index j) { return E(i == j ? V(1) : V(0)); });
}

// Sets every entry in the lanes of the mask.
template <typename E>
BATCHED_INLINE void fill_where(mask_t<E> mask, E value, Matrix<E> A) {
  assign(A, [&](Index i, Index j) { return select(mask, value, A(i, j)); });
}

template <typename E>
BATCHED_INLINE void conjugate(Matrix<E> A) {
  if constexpr (is_complex_v<E>) {
    assign(A, [&](Index i, Index j) { return conj(A(i, j)); });
  }
}

// The rounding error of a sum in order grows with its length.
constexpr Index kLongestPlainSum = 64;

// A GPU's kernels take no column that long.
BATCHED_INLINE bool is_long_sum([[maybe_unused]] Index n) {
#if defined(__CUDACC__) || defined(__HIPCC__)
  return false;
#else
  return C10_UNLIKELY(n > kLongestPlainSum);
#endif
}

// v^H x, as a tree of short sums. The entries of x lie `step` apart.
template <typename E>
BATCHED_SUBROUTINE E long_dot(const E* v, const E* x, Index step, Index n) {
  const E zero(real_t<E>(0));
  E total = zero;
  for (Index first = 0; first < n; first += kLongestPlainSum) {
    const Index last = first + kLongestPlainSum;
    E sum[4] = {zero, zero, zero, zero};
    for_each_tile<4>(first, last < n ? last : n, [&](Index i, auto height) {
      BATCHED_UNROLL
      for (int t = 0; t < decltype(height)::value; ++t) {
        sum[t] = fmadd(conj(v[i + t]), x[(i + t) * step], sum[t]);
      }
    });
    total = total + ((sum[0] + sum[1]) + (sum[2] + sum[3]));
  }
  return total;
}

template <typename E>
BATCHED_INLINE real_t<E> sum_of_squares(const E* x, Index n) {
  if (is_long_sum(n)) {
    return real_part(long_dot(x, x, /*step=*/1, n));
  }
  real_t<E> sum(0);
  for (Index i = 0; i < n; ++i) {
    sum = add_square(x[i], sum);
  }
  return sum;
}

template <typename E>
BATCHED_INLINE void scale_column(Matrix<E> A, Index j, real_t<E> factor) {
  for (Index i = 0; i < A.rows; ++i) {
    A(i, j) = A(i, j) * factor;
  }
}

// Exchanges two entries in the lanes of the mask.
template <typename E>
BATCHED_INLINE void swap_entries(mask_t<E> mask, E& x, E& y) {
  const E a = x, b = y;
  x = select(mask, b, a);
  y = select(mask, a, b);
}

template <typename E>
BATCHED_INLINE void
swap_columns(mask_t<E> mask, Matrix<E> A, Index p, Index q) {
  if (kHasOneLane<real_t<E>> && !any(mask)) {
    return;
  }
  for (Index i = 0; i < A.rows; ++i) {
    swap_entries(mask, A(i, p), A(i, q));
  }
}

} // namespace at::native::batched
