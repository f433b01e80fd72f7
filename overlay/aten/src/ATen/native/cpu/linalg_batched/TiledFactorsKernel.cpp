#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Columns.h>
#include <ATen/native/cpu/linalg_batched/Transpose.h>
#include <ATen/native/linalg_batched/algorithms/Triangular.h>

// See Note [Factoring in tiles].

namespace at::native::batched {
namespace {

// Transposes a square of kLanes vectors.
template <typename T>
C10_NOINLINE void transpose_square(Matrix<Simd<T>> from, Matrix<Simd<T>> to) {
  constexpr int W = Simd<T>::kLanes;
  Vector<T, W> square[W];
  Transpose<T, W>::load(
      reinterpret_cast<const T*>(from.data), from.ld * W, square);
  BATCHED_UNROLL
  for (int j = 0; j < W; ++j) {
    to(0, j) = square[j];
  }
}

// The first row from k on whose entry is the largest. A NaN is chosen only if
// it is in row k, as in LAPACK.
template <typename V>
C10_ALWAYS_INLINE int64_t find_pivot(const V* x, int64_t vectors, int64_t k) {
  V rows = row_numbers<V>(0), best_rows = rows;
  const V top(abs1(number_at(x, k)));
  V best = select(rows > V(k), larger(abs1(x[0]), V(0)), V(0));
  for (int64_t i = 1; i < vectors; ++i) {
    rows = rows + V(V::kLanes);
    best_rows = select(abs1(x[i]) > best, rows, best_rows);
    best = larger(abs1(x[i]), best);
  }
  const V largest(largest_lane(best));
  const V candidates = select(best == largest, -best_rows, V(-kMaxTiledSide));
  return static_cast<int64_t>(
      -largest_lane(select(largest > top, candidates, V(-k))));
}

// getf2 on the first `steps` columns of a panel that is one vector wide. The
// swaps are blended into the updates, since a vector that is loaded just after
// one of its numbers was stored has to wait.
template <typename V>
void factor_panel(Matrix<V> P, int64_t steps, int32_t* pivots) {
  constexpr int W = V::kLanes;
  using T = number_t<V>;
  const V first_rows = row_numbers<V>(0);
  for (int64_t k = 0; k < steps; ++k) {
    V* const l = P.column(k);
    const int64_t p = find_pivot(l, P.rows, k), own = p / W;
    pivots[k] = static_cast<int32_t>(p);
    const auto is_top = first_rows == V(k), below = first_rows > V(k),
               is_pivot = first_rows == V(p % W);
    const auto swap = [&](V* x) {
      const V top(number_at(x, k)), u(number_at(x, p));
      x[own] = select(is_pivot, top, x[own]);
      x[0] = select(is_top, u, x[0]);
      return u;
    };
    const T pivot = number_at(l, p);
    const V divisor(pivot == 0 ? 1 : pivot);
    swap(l);
    l[0] = select(below, l[0] / divisor, l[0]);
    for (int64_t i = 1; i < P.rows; ++i) {
      l[i] = l[i] / divisor;
    }
    for_each_tile<3>(k + 1, steps, [&](int64_t j, auto width) {
      constexpr int Width = decltype(width)::value;
      V u[Width];
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        u[t] = swap(P.column(j + t));
        V& x = P(0, j + t);
        x = select(below, x - rounded_product(l[0], u[t]), x);
      }
      for (int64_t i = 1; i < P.rows; ++i) {
        const V multiplier = l[i];
        BATCHED_UNROLL
        for (int t = 0; t < Width; ++t) {
          P(i, j + t) = P(i, j + t) - rounded_product(multiplier, u[t]);
        }
      }
    });
    for (int64_t j = 0; j < k; ++j) {
      swap(P.column(j));
    }
  }
}

// getrf in Crout's order, on the matrix whose rows are the columns of M, where
// a swap moves whole vectors. M has room for a whole number of squares. Each
// panel is transposed into `room` while it is factored.
template <typename V>
void factor_rows(Matrix<V> M, Matrix<V> room, int32_t* pivots) {
  constexpr int64_t W = V::kLanes;
  const int64_t n = M.cols;
  const auto numbers = numbers_of(M, n);
  for (int64_t b = 0; b < M.rows; ++b) {
    const int64_t first = b * W, steps = std::min(W, n - first);
    // Subtracts the rows [from, to) of U from `count` rows, in the vectors
    // [left, right).
    const auto eliminate = [&](int64_t left,
                               int64_t right,
                               int64_t row,
                               int64_t count,
                               int64_t from,
                               int64_t to) {
      subtract_product<Products::Rounded>(
          M.from(left, row).top_left(right - left, count),
          M.from(left, from),
          {&numbers(from, row), to - from, count, 1, numbers.ld});
    };
    eliminate(b, b + 1, first, n - first, 0, first);
    const Matrix<V> P = room.top_left(M.rows - b, W);
    for (int64_t i = 0; i < P.rows; ++i) {
      transpose_square(M.from(b, first + i * W), P.from(i, 0));
    }
    factor_panel(P, steps, pivots + first);
    for (int64_t k = first; k < first + steps; ++k) {
      // The rows that fill up the last square are zero, and so never the first
      // of the largest.
      pivots[k] += static_cast<int32_t>(first);
      if (pivots[k] != k) {
        std::swap_ranges(
            M.column(k), M.column(k) + M.rows, M.column(pivots[k]));
      }
    }
    for (int64_t i = 0; i < P.rows; ++i) {
      transpose_square(P.from(i, 0), M.from(b, first + i * W));
    }
    if (b + 1 == M.rows) {
      return;
    }
    eliminate(b + 1, M.rows, first, W, 0, first);
    for (int64_t row = first + 1; row < first + W; ++row) {
      eliminate(b + 1, M.rows, row, 1, first, row);
    }
  }
}

template <typename V>
void lu(
    const MatrixBatch& A,
    const MatrixBatch& LU,
    const MatrixBatch& pivots,
    const MatrixBatch& info) {
  const int64_t n = A.rows, vectors = at::divup(n, V::kLanes);
  const ColumnTransfer<V> in(A.transposed()), out(LU.transposed());
  ScratchLayout layout;
  const Region squares = layout.add(vectors, vectors * V::kLanes),
               panel = layout.add(vectors, V::kLanes);
  for_each_with_scratch<V>(
      A.count, layout, vectors * n * n, [&](int64_t index, V* scratch) {
        const Matrix<V> M = squares.in(scratch).top_left(vectors, n);
        in.load(index, M);
        assign(squares.in(scratch).from(0, n), [](int64_t, int64_t) {
          return V(0);
        });
        std::array<int32_t, kMaxTiledSide> rows;
        factor_rows(M, panel.in(scratch), rows.data());
        for (int64_t k = 0; k < n; ++k) {
          pivots.matrix<int32_t>(index)[k * pivots.row_stride] = rows[k] + 1;
        }
        *info.matrix<int32_t>(index) =
            static_cast<int32_t>(first_zero_on_diagonal(numbers_of(M, n)));
        out.store(index, M);
      });
}

template <typename V>
void clear_above_diagonal(Matrix<V> A, int64_t j) {
  const int64_t own = j / V::kLanes;
  std::fill_n(A.column(j), own, V(0));
  A(own, j) = select(V(j) > row_numbers<V>(own), V(0), A(own, j));
}

// potrf, left-looking. Returns info. A pivot that is not positive stays.
template <typename V>
int32_t factor_cholesky(Matrix<V> A, int32_t if_infinite) {
  using T = number_t<V>;
  constexpr int64_t kWidth = 4;
  const int64_t n = A.cols;
  const Matrix<T> L = numbers_of(A, n);
  // Subtracts the terms of the columns [from, j) from `count` columns.
  const auto update = [&](int64_t j, int64_t count, int64_t from) {
    const Matrix<V> below = A.from(j / V::kLanes, 0);
    subtract_product(
        below.from(0, j).top_left(below.rows, count),
        below.from(0, from),
        {&L(j, from), j - from, count, L.ld, 1});
  };
  int32_t info = 0;
  for (int64_t j = 0; j < n; ++j) {
    if (j % kWidth == 0) {
      update(j, std::min(kWidth, n - j), 0);
    } else {
      update(j, 1, j - j % kWidth);
    }
    const T pivot = L(j, j);
    if (!(pivot > 0)) {
      return info ? info : static_cast<int32_t>(j + 1);
    }
    info = std::isinf(pivot) ? if_infinite : info;
    const T root = std::sqrt(pivot);
    const int64_t own = j / V::kLanes;
    scale_column(A.from(own, 0), j, V(1 / root));
    A(own, j) = select(row_numbers<V>(own) == V(j), V(root), A(own, j));
  }
  return info;
}

template <typename V>
void cholesky(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info,
    int if_infinite) {
  const ColumnTransfer<V> in(A), out(L);
  ScratchLayout layout;
  const Region matrix = in.add_to(layout);
  for_each_with_scratch<V>(
      A.count,
      layout,
      matrix.rows * A.rows * A.rows / 2,
      [&](int64_t index, V* scratch) {
        const Matrix<V> M = matrix.in(scratch);
        in.load(index, M);
        // Rows do not meet, so whatever lies above the diagonal stays there.
        *info.matrix<int32_t>(index) = factor_cholesky(M, if_infinite);
        for (int64_t j = 0; j < M.cols; ++j) {
          clear_above_diagonal(M, j);
        }
        out.store(index, M);
      });
}

// potri: X := inv(L)^T inv(L). The columns of W get the rows of inv(L).
template <typename V>
void invert_cholesky(Vectors<number_t<V>> L, Matrix<V> W, Matrix<V> X) {
  constexpr int64_t kWidth = 4;
  const int64_t n = W.cols;
  for (int64_t j = 0; j < n; ++j) {
    set_unit_vector(W.column(j), W.rows, j);
  }
  const auto update = [&](int64_t j, int64_t count, int64_t from) {
    subtract_product(
        W.from(0, j).top_left(at::divup(j, V::kLanes), count),
        W.from(0, from),
        {&L(j, from), j - from, count, L.apart, L.step});
  };
  for (int64_t j = 0; j < n; ++j) {
    if (j % kWidth == 0) {
      update(j, std::min(kWidth, n - j), 0);
    } else {
      update(j, 1, j - j % kWidth);
    }
    for (int64_t i = 0; i <= j / V::kLanes; ++i) {
      W(i, j) = W(i, j) / V(L(j, j));
    }
  }
  // An entry and its mirror image get the same terms in the same order, apart
  // from zeros, so X is exactly symmetric.
  const auto numbers = numbers_of(W, n);
  for (int64_t j = 0; j < n; j += kWidth) {
    const int64_t count = std::min(kWidth, n - j);
    subtract_product<Products::FromZero>(
        X.from(0, j).top_left(X.rows, count),
        W.from(0, j),
        {&numbers(j, j), n - j, count, numbers.ld, 1});
  }
  assign(X, [&](int64_t i, int64_t j) { return V(0) - X(i, j); });
}

template <typename V>
void cholesky_inverse(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  using T = number_t<V>;
  const int64_t n = A.rows;
  const ColumnTransfer<V> out(X.transposed(X.col_stride == 1));
  ScratchLayout layout;
  const Region inverse = out.add_to(layout), result = out.add_to(layout);
  for_each_with_scratch<V>(
      A.count, layout, result.rows * n * n, [&](int64_t index, V* scratch) {
        const Vectors<T> L{
            A.matrix<T>(index), n, n, A.row_stride, A.col_stride};
        int32_t& status = *info.matrix<int32_t>(index) = 0;
        for (int64_t k = n - 1; k >= 0; --k) {
          status = L(k, k) == 0 ? static_cast<int32_t>(k + 1) : status;
        }
        invert_cholesky(L, inverse.in(scratch), result.in(scratch));
        out.store(index, result.in(scratch));
      });
}

void tiled_lu(
    const MatrixBatch& A,
    const MatrixBatch& LU,
    const MatrixBatch& pivots,
    const MatrixBatch& info) {
  prepare_pages(LU);
  AT_DISPATCH_FLOATING_TYPES(
      A.dtype, "tiled_lu", [&] { lu<Simd<scalar_t>>(A, LU, pivots, info); });
}

void tiled_cholesky(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info,
    int if_infinite) {
  prepare_pages(L);
  AT_DISPATCH_FLOATING_TYPES(A.dtype, "tiled_cholesky", [&] {
    cholesky<Simd<scalar_t>>(A, L, info, if_infinite);
  });
}

void tiled_cholesky_inverse(
    const MatrixBatch& A,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  prepare_pages(X);
  AT_DISPATCH_FLOATING_TYPES(A.dtype, "tiled_cholesky_inverse", [&] {
    cholesky_inverse<Simd<scalar_t>>(A, X, info);
  });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_lu_stub, tiled_lu)
REGISTER_TILED_KERNEL(tiled_cholesky_stub, tiled_cholesky)
REGISTER_TILED_KERNEL(tiled_cholesky_inverse_stub, tiled_cholesky_inverse)

} // namespace at::native
