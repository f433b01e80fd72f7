#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledSolve.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Columns.h>

// See Note [Solving in tiles].

namespace at::native::batched {
namespace {

template <typename E>
void swap_rows(
    const MatrixBatch& pivots,
    int64_t index,
    bool undo,
    Matrix<E> B) {
  const int32_t* const rows = pivots.matrix<int32_t>(index);
  for (int64_t s = 0; s < B.rows; ++s) {
    const int64_t k = undo ? B.rows - 1 - s : s;
    const int64_t other = rows[k * pivots.row_stride] - 1;
    for (int64_t j = 0; other != k && j < B.cols; ++j) {
      std::swap(B(k, j), B(other, j));
    }
  }
}

// Solves for a few real columns, with vectors that run down the columns of A.
// The triangles on the diagonal take plain numbers, and all columns at once,
// since each is a chain of divisions. They are cut so that the rest of their
// columns is a whole number of vectors.
template <typename T>
void solve_columns(
    Matrix<T> A,
    Triangle triangle,
    Diagonal diagonal,
    bool transpose,
    Matrix<T> X) {
  using V = Simd<T>;
  constexpr int64_t W = V::kLanes;
  const auto load = [](const T* from) {
    V vector;
    std::memcpy(&vector.reg, from, sizeof(V));
    return vector;
  };
  const bool lower = triangle == Triangle::Lower;
  const int64_t n = A.rows, blocks = at::divup(n, W),
                start = lower ? n - blocks * W : 0;
  for (int64_t step = 0; step < blocks; ++step) {
    const int64_t corner =
        start + W * (lower != transpose ? step : blocks - 1 - step);
    const int64_t first = std::max<int64_t>(corner, 0),
                  end = std::min(corner + W, n);
    const int64_t top = lower ? end : 0, bottom = lower ? n : first;
    for (int64_t c = 0; transpose && top < bottom && c < X.cols; ++c) {
      for (int64_t j = first; j < end; ++j) {
        V sum(0);
        for (int64_t i = top; i < bottom; i += W) {
          sum = fmadd(load(&A(i, j)), load(&X(i, c)), sum);
        }
        X(j, c) -= sum_of_lanes(sum);
      }
    }
    solve_triangular(
        A.from(first, first).top_left(end - first, end - first),
        triangle,
        diagonal,
        transpose,
        X.from(first, 0).top_left(end - first, X.cols));
    for (int64_t c = 0; !transpose && c < X.cols; ++c) {
      for (int64_t i = top; i < bottom; i += W) {
        V sum = load(&X(i, c));
        for (int64_t j = first; j < end; ++j) {
          sum = fnmadd(load(&A(i, j)), V(X(j, c)), sum);
        }
        std::memcpy(&X(i, c), &sum.reg, sizeof(V));
      }
    }
  }
}

// If `turned` is set, A holds the transpose of the call's matrix.
template <typename S, typename E>
void solve_panel(
    const TiledSolve& call,
    int64_t index,
    Matrix<S> A,
    bool turned,
    Matrix<E> x) {
  const bool transposes = call.steps.front().transpose;
  if (call.conjugate_B) {
    conjugate(x);
  }
  if (call.pivots && !transposes) {
    swap_rows(*call.pivots, index, /*undo=*/false, x);
  }
  for (const Substitution& step : call.steps) {
    const bool lower = (step.triangle == Triangle::Lower) != turned;
    const Triangle triangle = lower ? Triangle::Lower : Triangle::Upper;
    const bool transpose = step.transpose != turned;
    if constexpr (std::is_floating_point_v<E>) {
      solve_columns(A, triangle, step.diagonal, transpose, x);
    } else {
      solve_triangular(
          A, triangle, step.diagonal, transpose, step.conjugated, x);
    }
  }
  if (call.pivots && transposes) {
    swap_rows(*call.pivots, index, /*undo=*/true, x);
  }
  if (call.conjugate_X) {
    conjugate(x);
  }
}

// The op's own kernel copies the right-hand sides, and then solves in a loop.
Workload workload(const TiledSolve& call, int64_t count, double nanoseconds) {
  const int64_t copied = call.X.count * call.X.rows * call.X.cols;
  return {count, nanoseconds, /*gain=*/3, threads_for_elements(copied)};
}

template <typename E>
void solve(const TiledSolve& call) {
  using S = number_t<E>;
  constexpr int64_t kLanes = real_t<E>::kLanes;
  const int64_t n = call.A.rows, cols = call.X.cols, ld = scratch_ld(n);
  // A column-major A is read in place, and so is the transpose of a row-major
  // one. Any other is copied.
  const bool turns = call.A.row_stride != 1 && call.A.col_stride == 1;
  const MatrixBatch A = call.A.transposed(turns);
  const bool copies = A.row_stride != 1;

  const Transfer<E> B(columns_as_batch(call.B)), X(columns_as_batch(call.X));
  // A panel has several tiles of short columns, to spread the cost of its
  // loops.
  const int64_t groups = kTile<E> * std::max<int64_t>(1, 16 / n),
                width = groups * kLanes, panels = at::divup(cols, width);
  const int64_t cost = groups * n * (n * call.steps.size() / 2 + 8);
  const double nanoseconds = (is_complex_v<E> ? 0.8 : 0.25) * cost;
  share_out(
      workload(call, call.X.count * panels, nanoseconds),
      [&](int64_t task, int64_t end) {
        const auto memory = c10::GetDefaultCPUAllocator()->allocate(
            groups * ld * sizeof(E) + (copies ? n * n * sizeof(S) : 0));
        E* const scratch = static_cast<E*>(memory.get());
        int64_t index = task / panels, first = task % panels * width;
        for (; task < end; ++index, first = 0) {
          Matrix<S> matrix{A.matrix<S>(index), n, n, A.col_stride};
          if (copies) {
            const S* const source = matrix.data;
            matrix = {reinterpret_cast<S*>(scratch + groups * ld), n, n, n};
            assign(matrix, [&](int64_t i, int64_t j) {
              return source[i * A.row_stride + j * A.col_stride];
            });
          }
          const int64_t in_B = call.B.offset(index),
                        in_X = call.X.offset(index);
          for (; first < cols && task < end; first += width, ++task) {
            const int64_t last = std::min(first + width, cols);
            for_each_group(first, last, scratch, ld, [&](Group group, E* x) {
              B.load(group, x, in_B);
            });
            solve_panel(
                call,
                index,
                matrix,
                turns,
                Matrix<E>{scratch, n, at::divup(last - first, kLanes), ld});
            for_each_group(first, last, scratch, ld, [&](Group group, E* x) {
              X.store(group, x, in_X);
            });
          }
        }
      });
}

// For a real A that is contiguous in one direction.
template <typename T>
void solve_few_columns(const TiledSolve& call) {
  const bool turns = call.A.row_stride != 1;
  const MatrixBatch A = call.A.transposed(turns);
  const int64_t n = A.rows,
                cost = call.X.cols * n * (n + 64) * call.steps.size();
  share_out(
      workload(call, call.X.count, /*nanoseconds=*/0.04 * cost),
      [&](int64_t index, int64_t end) {
        std::array<T, kMaxTiledSolveSide * kMaxSidesOneByOne> numbers;
        const Matrix<T> x{numbers.data(), n, call.X.cols, kMaxTiledSolveSide};
        for (; index < end; ++index) {
          const T* const from = call.B.matrix<T>(index);
          assign(x, [&](int64_t i, int64_t j) {
            return from[i * call.B.row_stride + j * call.B.col_stride];
          });
          solve_panel(
              call,
              index,
              Matrix<T>{A.matrix<T>(index), n, n, A.col_stride},
              turns,
              x);
          T* const to = call.X.matrix<T>(index);
          for (int64_t j = 0; j < x.cols; ++j) {
            for (int64_t i = 0; i < n; ++i) {
              to[i * call.X.row_stride + j * call.X.col_stride] = x(i, j);
            }
          }
        }
      });
}

void tiled_solve(const TiledSolve& call) {
  prepare_pages(call.X);
  if (call.X.cols <= kMaxSidesOneByOne && !isComplexType(call.A.dtype) &&
      (call.A.row_stride == 1 || call.A.col_stride == 1)) {
    AT_DISPATCH_FLOATING_TYPES(call.A.dtype, "tiled_solve", [&] {
      solve_few_columns<scalar_t>(call);
    });
    return;
  }
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      call.A.dtype, "tiled_solve", [&] { solve<entry_t<scalar_t>>(call); });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_solve_stub, tiled_solve)

} // namespace at::native
