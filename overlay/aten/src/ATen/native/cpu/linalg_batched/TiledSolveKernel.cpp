#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledSolve.h>

#if AT_BATCHED_LANES_ENABLED()

// See Note [Solving in tiles].

namespace at::native::batched {
namespace {

// The columns of the first matrix, as a batch. A transfer's shift by columns
// then counts elements, and so reaches the other matrices.
MatrixBatch columns_as_batch(MatrixBatch batch) {
  batch.dims = {{batch.cols, batch.col_stride}};
  batch.count = std::exchange(batch.cols, 1);
  batch.col_stride = 1;
  return batch;
}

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
    solve_triangular(
        A,
        lower ? Triangle::Lower : Triangle::Upper,
        step.diagonal,
        step.transpose != turned,
        step.conjugated,
        x);
  }
  if (call.pivots && transposes) {
    swap_rows(*call.pivots, index, /*undo=*/true, x);
  }
  if (call.conjugate_X) {
    conjugate(x);
  }
}

template <typename E>
void solve(const TiledSolve& call) {
  using T = typename real_t<E>::value_type;
  using S = std::conditional_t<is_complex_v<E>, Complex<T>, T>;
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
  at::parallel_for(
      0,
      call.X.count * panels,
      at::divup(is_complex_v<E> ? 6000 : 20000, cost),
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

void tiled_solve(const TiledSolve& call) {
  prepare_pages(call.X);
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      call.A.dtype, "tiled_solve", [&] { solve<entry_t<scalar_t>>(call); });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_solve_stub, tiled_solve)

} // namespace at::native
