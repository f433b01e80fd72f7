#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Gather.h>
#include <ATen/native/cpu/linalg_batched/ProductTiles.h>

// See Note [Products in tiles].

namespace at::native::batched {
namespace {

// Some neighbouring columns of the result, as wide as one tile, and the equal
// panels that follow them.
template <typename T>
struct Panel {
  const TileLoops<T>* loops;
  int64_t first, last;
  int64_t repeats = 1, width = 0;
};

template <typename T>
using Panels = c10::SmallVector<Panel<T>, 8>;

// Covers a row with the widest pieces that fit into it. Only the last two of a
// panel overlap, so no entry is updated twice.
template <typename T, int N = Simd<T>::kLanes>
Panels<T> row_panels(int64_t rows, int64_t cols) {
  using Loops = TileLoops<T>;
  if (cols == N) {
    return {{&Loops::template rows<N, 1>(), 0, 0}};
  }
  if constexpr (N > 1) {
    if (cols < N) {
      return row_panels<T, N <= 4 ? N - 1 : N / 2>(rows, cols);
    }
  }
  Panels<T> panels;
  if constexpr (N == Simd<T>::kLanes || N >= 4) {
    for (int64_t first = 0; first < cols;) {
      const int64_t pieces = at::divup(cols - first, N);
      const TileLoops<T>* loops = &Loops::template rows<N, 2>();
      int64_t width = 2;
      if constexpr (N == Simd<T>::kLanes) {
        if (rows <= 3 && pieces >= 4 && pieces != 5) {
          // A low tile has to be wide, or each sum waits for its own last step.
          loops = &Loops::template rows<N, 4>();
          width = 4;
        } else if (pieces != 2 && pieces != 4) {
          loops = &Loops::template rows<N, 3>();
          width = 3;
        }
      }
      const int64_t last = std::min((width - 1) * N, cols - first - N);
      if (!panels.empty() && panels.back().loops == loops &&
          panels.back().last == last) {
        ++panels.back().repeats;
      } else {
        panels.push_back({loops, first, last, 1, width * N});
      }
      first += width * N;
    }
  }
  return panels;
}

template <typename T>
constexpr int kDotLanes = std::min(isa::kBytes, kDotBytes) / sizeof(T);

template <typename T>
Panels<T> dot_panels(int64_t cols) {
  using Loops = TileLoops<T>;
  Panels<T> panels;
  if (cols >= 2) {
    panels.push_back(
        {&Loops::template dots<kDotLanes<T>, 2>(), 0, 0, cols / 2, 2});
  }
  if (cols % 2 != 0) {
    panels.push_back({&Loops::template dots<kDotLanes<T>, 1>(), cols - 1, 0});
  }
  return panels;
}

template <typename T>
void multiply_tiles(const TileLoops<T>& loops, int64_t rows, TileJob<T> job) {
  job.tiles = static_cast<uint32_t>(rows) / loops.height;
  const int64_t done = job.tiles * loops.height;
  if (done > 0) {
    loops.by_height[loops.height - 1](job);
  }
  if (done < rows) {
    job.A.data += done * job.A.row;
    job.C.data += done * job.C.row;
    job.tiles = 1;
    loops.by_height[rows - done - 1](job);
  }
}

// The tiles' own loop runs over the matrices or over the equal panels,
// whichever are more.
template <typename T>
void multiply_panels(
    const Panels<T>& panels,
    int64_t rows,
    const TileJob<T>& whole) {
  for (const Panel<T>& panel : panels) {
    TileJob<T> job = whole;
    job.B.data += panel.first * job.B.col;
    job.C.data += panel.first * job.C.col;
    job.last = panel.last;
    int64_t calls = panel.repeats, in_A = 0, in_B = panel.width * job.B.col,
            in_C = panel.width * job.C.col;
    if (calls > job.count) {
      std::swap(calls, job.count);
      std::swap(in_A, job.A.next);
      std::swap(in_B, job.B.next);
      std::swap(in_C, job.C.next);
    }
    while (true) {
      multiply_tiles(*panel.loops, rows, job);
      if (--calls == 0) {
        break;
      }
      job.A.data += in_A;
      job.B.data += in_B;
      job.C.data += in_C;
    }
  }
}

template <typename T>
Strided<T> strided(const MatrixBatch& batch, int64_t index) {
  return {
      batch.matrix<T>(index),
      batch.row_stride,
      batch.col_stride,
      batch.dims[0].stride};
}

template <typename T>
void copy_matrices(
    Strided<const T> from,
    int64_t count,
    int64_t rows,
    int64_t cols,
    T* to) {
  for (; count > 0; --count, from.data += from.next) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < cols; ++j) {
        *to++ = from.data[i * from.row + j * from.col];
      }
    }
  }
}

// The job for `count` matrices from `first` on, over their whole inner side.
template <typename T>
TileJob<T> job_at(const RealProduct& product, int64_t first, int64_t count) {
  return {
      strided<const T>(product.A, first),
      strided<const T>(product.B, first),
      strided<T>(product.C, first),
      count,
      /*tiles=*/0,
      /*depth=*/product.A.cols,
      /*last=*/0,
      static_cast<T>(product.beta),
      static_cast<T>(product.alpha)};
}

template <typename T>
Panels<T> panels_of(const RealProduct& product) {
  const MatrixBatch& C = product.C;
  return product.by_dots ? dot_panels<T>(C.cols)
                         : row_panels<T>(C.rows, C.cols);
}

bool needs_gather(const RealProduct& product) {
  return !product.by_dots && product.B.cols > 1 && product.B.col_stride != 1;
}

// Summing a long inner side in parts keeps its rounding errors small.
constexpr int64_t kDeepest = 256;
constexpr int64_t kChunkEntries = 2048;

// Works through the batch in chunks that fit into the nearest cache.
template <typename T>
void multiply_chunks(const RealProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  const int64_t m = C.rows, n = C.cols, k = A.cols;
  const bool dots = product.by_dots, gathers = needs_gather(product);
  const Panels<T> panels = panels_of<T>(product);
  // Each lane of a dot product has a sum of its own.
  const int64_t depth = std::min(k, kDeepest * (dots ? kDotLanes<T> : 1));
  // This many matrices in a row are evenly spaced in all three batches.
  const int64_t line =
      std::min({A.dims[0].size, B.dims[0].size, C.dims[0].size});
  const int64_t entries = m * k + k * n + m * n;
  const int64_t chunk =
      depth < k ? 1 : std::clamp<int64_t>(kChunkEntries / entries, 1, line);
  const int64_t chunks = at::divup(line, chunk);

  // The second serves the last part of the inner side, or of a line.
  Gather<T> gather[2];
  const bool shares_B = B.dims[0].stride == 0;
  const auto gather_for = [&](int64_t rows, int64_t count) {
    return Gather<T>(
        {{n, B.col_stride},
         {rows, B.row_stride},
         {shares_B ? 1 : count, B.dims[0].stride}});
  };
  // Listing the moves does not pay for few entries, or for a few long rows.
  const bool lists =
      gathers && C.count * k * n > kFewGathered && (k >= 4 || n < 16);
  if (lists) {
    gather[0] = gather_for(depth, chunk);
    if (k % depth != 0 || line % chunk != 0) {
      gather[1] = depth < k ? gather_for(k % depth, 1)
                            : gather_for(depth, line % chunk);
    }
  }

  const int64_t cycles = chunk *
      (m * k * at::divup(n, dots ? 1 : Simd<T>::kLanes) /
           (dots ? kDotLanes<T> : 2) +
       entries / 4 + 1);
  const Workload work{
      C.count / line * chunks,
      /*nanoseconds_each=*/0.3 * cycles,
      /*gain=*/n < 12 ? 3 : 1.5,
      std::min(product.own_threads, threads_for_elements(C.count * m * k * n))};
  share_out(work, [&](int64_t index, int64_t end) {
    c10::SmallVector<T, kChunkEntries> dense;
    dense.resize_for_overwrite(gathers ? chunk * depth * n : 0);
    const T* gathered = nullptr;
    int64_t start = index / chunks * line, at = index % chunks * chunk;
    for (; index < end; ++index) {
      TileJob<T> job =
          job_at<T>(product, start + at, std::min(chunk, line - at));
      const T *const a = job.A.data, *const b = job.B.data;
      for (int64_t done = 0; done < k; done += depth, job.beta = 1) {
        job.depth = std::min(depth, k - done);
        job.A.data = a + done * A.col_stride;
        job.B.data = b + done * B.row_stride;
        if (gathers) {
          if (!shares_B || job.B.data != gathered) {
            gathered = job.B.data;
            if (lists) {
              gather[job.depth < depth || job.count < chunk](
                  gathered, dense.data());
            } else {
              copy_matrices(
                  job.B, shares_B ? 1 : job.count, job.depth, n, dense.data());
            }
          }
          job.B = {dense.data(), n, 1, shares_B ? 0 : n * depth};
        }
        multiply_panels(panels, m, job);
      }
      at += chunk;
      if (at >= line) {
        start += line;
        at = 0;
      }
    }
  });
}

// Cuts each matrix into `blocks` blocks of `size` rows from row `first`, and
// makes those the innermost dimension of the batch.
template <typename T>
MatrixBatch
row_blocks(MatrixBatch batch, int64_t first, int64_t size, int64_t blocks) {
  batch.data = static_cast<T*>(batch.data) + first * batch.row_stride;
  batch.rows = size;
  if (blocks > 1) {
    batch.dims.insert(batch.dims.begin(), {blocks, size * batch.row_stride});
    batch.count *= blocks;
  }
  return batch;
}

MatrixBatch repeated(MatrixBatch batch, int64_t times) {
  if (times > 1) {
    batch.dims.insert(batch.dims.begin(), {times, 0});
    batch.count *= times;
  }
  return batch;
}

// Every tile's height divides the first two, and every register's width the
// third.
constexpr int64_t kFewestRows = 12, kMostRows = 240, kCols = 192;

// The height of the blocks into which a result is cut. Blocks are lower if
// there are too few matrices for the threads.
int64_t block_height(const RealProduct& product) {
  constexpr int64_t kLargeProduct = 1 << 17;
  const MatrixBatch& C = product.C;
  if (C.rows * C.cols * product.A.cols < kLargeProduct ||
      C.count >= at::get_num_threads()) {
    return kMostRows;
  }
  const int64_t rows = C.rows * C.count / (2 * at::get_num_threads());
  return std::clamp(rows - rows % kFewestRows, kFewestRows, kMostRows);
}

// A long side of the result is cut into blocks, which threads can share.
template <typename T>
void multiply(const RealProduct& product, int64_t height) {
  const auto& [A, B, C, beta, alpha, by_dots, own_threads] = product;
  const bool is_tall = C.rows > 2 * height;
  if (!is_tall && C.cols <= 2 * kCols) {
    // Tiles of dot products are high and narrow.
    return by_dots && C.rows < C.cols ? multiply_chunks<T>(product.transposed())
                                      : multiply_chunks<T>(product);
  }
  const int64_t side = is_tall ? C.rows : C.cols,
                size = is_tall ? height : kCols, rest = side % size;
  for (const auto& [first, length, blocks] :
       {std::array<int64_t, 3>{0, size, side / size}, {side - rest, rest, 1}}) {
    const auto cut = [&, first = first, length = length, blocks = blocks](
                         const MatrixBatch& batch) {
      return row_blocks<T>(batch.transposed(!is_tall), first, length, blocks)
          .transposed(!is_tall);
    };
    if (length > 0) {
      multiply<T>(
          {is_tall ? cut(A) : repeated(A, blocks),
           is_tall ? repeated(B, blocks) : cut(B),
           cut(C),
           beta,
           alpha,
           by_dots,
           own_threads},
          height);
    }
  }
}

// A tiny call is over before blocks and chunks could be planned, so this runs
// it in one piece.
template <typename T>
bool try_at_once(const RealProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  const int64_t k = A.cols, n = C.cols;
  const bool gathers = needs_gather(product);
  if (C.count * C.rows * k * n > kChunkEntries || k > kDeepest ||
      (gathers && C.count * k * n > kFewGathered) ||
      std::max({A.dims.size(), B.dims.size(), C.dims.size()}) > 1) {
    return false;
  }
  TileJob<T> job = job_at<T>(product, 0, C.count);
  T dense[kFewGathered];
  if (gathers) {
    copy_matrices(job.B, C.count, k, n, dense);
    job.B = {dense, n, 1, k * n};
  }
  multiply_panels(panels_of<T>(product), C.rows, job);
  return true;
}

template <typename T>
void run(const RealProduct& product) {
  if (!try_at_once<T>(product)) {
    prepare_pages(product.C);
    multiply<T>(product, block_height(product));
  }
}

void tiled_product(const RealProduct& product) {
  product.C.dtype == kFloat ? run<float>(product) : run<double>(product);
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_product_stub, tiled_product)

} // namespace at::native
