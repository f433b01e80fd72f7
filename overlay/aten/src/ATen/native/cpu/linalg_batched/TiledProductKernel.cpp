#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/OpMathType.h>
#include <ATen/native/cpu/linalg_batched/Multiplier.h>
#include <ATen/native/cpu/linalg_batched/Widened.h>
#include <c10/util/TypeCast.h>

// Cuts a product into chunks for the caches and the threads. See Note [Products
// in tiles]. S is the type of the tensors' elements, and E is the type in which
// they are multiplied.

namespace at::native::batched {
namespace {

template <typename S>
Strided<S> strided(const MatrixBatch& batch, int64_t index) {
  return {
      batch.matrix<S>(index),
      batch.row_stride,
      batch.col_stride,
      batch.dims[0].stride};
}

template <typename E>
TileJob<E> job_of(
    const TiledProduct& product,
    Strided<const E> A,
    Strided<const E> B,
    Strided<E> C,
    int64_t count) {
  return {
      A,
      B,
      C,
      count,
      /*tiles=*/0,
      /*depth=*/product.A.cols,
      /*cols=*/0,
      c10::convert<E>(product.beta),
      c10::convert<E>(product.alpha),
      product.conjugates_A,
      product.conjugates_B};
}

// Multiplies chunks where they lie. The arguments are those of Multiplier.
template <typename E>
class DirectChunks {
 public:
  using Scratch = typename Multiplier<E>::Scratch;

  DirectChunks(const TiledProduct& product, int64_t chunk, int64_t line)
      : product_(product), multiplier_(product, job_at(0, chunk), line) {}

  void operator()(int64_t first, int64_t count, Scratch& scratch) const {
    multiplier_(job_at(first, count), scratch);
  }

 private:
  TileJob<E> job_at(int64_t first, int64_t count) const {
    return job_of<E>(
        product_,
        strided<const E>(product_.A, first),
        strided<const E>(product_.B, first),
        strided<E>(product_.C, first),
        count);
  }

  const TiledProduct& product_;
  Multiplier<E> multiplier_;
};

// Multiplies chunks of 16-bit matrices as floats.
template <typename S>
class WidenedChunks {
 public:
  struct Scratch : Multiplier<float>::Scratch {
    c10::SmallVector<float, kChunkEntries<float> + 3 * kEntries<float>> floats;
  };

  WidenedChunks(const TiledProduct& product, int64_t chunk, int64_t line)
      : product_(product),
        A_(product.A, /*is_output=*/false),
        B_(product.B, /*is_output=*/false),
        C_(product.C, /*is_output=*/true),
        multiplier_(product, job_in(nullptr, nullptr, nullptr, chunk), line) {}

  void operator()(int64_t first, int64_t count, Scratch& scratch) const {
    scratch.floats.resize_for_overwrite(
        A_.span(count) + B_.span(count) + C_.span(count) + 3 * kEntries<float>);
    float *const a = aligned(scratch.floats.data()),
                 *const b = aligned(a + A_.span(count)),
                 *const c = aligned(b + B_.span(count));
    S* const result = product_.C.matrix<S>(first);
    A_.widen(product_.A.matrix<const S>(first), a, count);
    B_.widen(product_.B.matrix<const S>(first), b, count);
    if (product_.beta != 0.0) {
      C_.widen(result, c, count);
    }
    // The same floats may stand for another B by now.
    scratch.source = nullptr;
    multiplier_(job_in(a, b, c, count), scratch);
    C_.narrow(c, result, count);
  }

 private:
  TileJob<float> job_in(const float* a, const float* b, float* c, int64_t count)
      const {
    return job_of<float>(
        product_, A_.strided(a), B_.strided(b), C_.strided(c), count);
  }

  const TiledProduct& product_;
  Widened A_, B_, C_;
  Multiplier<float> multiplier_;
};

template <typename S>
using Chunks =
    std::conditional_t<sizeof(S) == 2, WidenedChunks<S>, DirectChunks<S>>;

// This many matrices in a row are evenly spaced in all three batches.
int64_t line_of(const TiledProduct& product) {
  return std::min(
      {product.A.dims[0].size, product.B.dims[0].size, product.C.dims[0].size});
}

// Works through the batch in chunks that fit into the nearest cache.
template <typename S, typename E = opmath_type<S>>
void multiply_chunks(const TiledProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  const int64_t m = C.rows, n = C.cols, k = A.cols;
  const int64_t line = line_of(product);
  const int64_t entries = m * k + k * n + m * n;
  const int64_t chunk = part_length<E>(product.summation, k) < k
      ? 1
      : std::clamp<int64_t>(kChunkEntries<E> / entries, 1, line);
  const int64_t chunks = at::divup(line, chunk);
  const Chunks<S> multiply_chunk(product, chunk, line);

  const int64_t steps = product.summation == Summation::Dots
      ? m * k * n / kDotEntries<E>
      : m * k * at::divup(n, kEntries<E>) / 2;
  const int64_t cycles =
      chunk * (steps * (kIsComplex<E> ? 2 : 1) + entries / 4 + 1);
  const Workload work{
      C.count / line * chunks,
      /*nanoseconds_each=*/0.3 * cycles,
      /*gain=*/n < 12 ? 3 : 1.5,
      std::min(product.own_threads, threads_for_elements(C.count * m * k * n))};
  share_out(work, [&](int64_t index, int64_t end) {
    typename Chunks<S>::Scratch scratch;
    int64_t start = index / chunks * line, at = index % chunks * chunk;
    for (; index < end; ++index) {
      multiply_chunk(start + at, std::min(chunk, line - at), scratch);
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
template <typename S>
MatrixBatch
row_blocks(MatrixBatch batch, int64_t first, int64_t size, int64_t blocks) {
  batch.data = static_cast<S*>(batch.data) + first * batch.row_stride;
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
int64_t block_height(const TiledProduct& product) {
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
template <typename S>
void multiply(const TiledProduct& product, int64_t height) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  const bool is_tall = C.rows > 2 * height;
  if (!is_tall && C.cols <= 2 * kCols) {
    // Tiles of dot products are high and narrow.
    return product.summation == Summation::Dots && C.rows < C.cols
        ? multiply_chunks<S>(product.transposed())
        : multiply_chunks<S>(product);
  }
  const int64_t side = is_tall ? C.rows : C.cols,
                size = is_tall ? height : kCols, rest = side % size;
  for (const auto& [first, length, blocks] :
       {std::array<int64_t, 3>{0, size, side / size}, {side - rest, rest, 1}}) {
    const auto cut = [&, first = first, length = length, blocks = blocks](
                         const MatrixBatch& batch) {
      return row_blocks<S>(batch.transposed(!is_tall), first, length, blocks)
          .transposed(!is_tall);
    };
    if (length > 0) {
      TiledProduct part = product;
      part.A = is_tall ? cut(A) : repeated(A, blocks);
      part.B = is_tall ? repeated(B, blocks) : cut(B);
      part.C = cut(C);
      multiply<S>(part, height);
    }
  }
}

// Keeps the first matrix of each line, in a batch that has more than one line.
TiledProduct heads_of_lines(TiledProduct product) {
  const int64_t line = line_of(product);
  for (MatrixBatch* batch : {&product.A, &product.B, &product.C}) {
    const auto [size, stride] = batch->dims[0];
    batch->count /= line;
    batch->dims[0] = {size / line, stride * line};
    if (size == line) {
      batch->dims.erase(batch->dims.begin());
    }
  }
  return product;
}

// Makes each line one taller product, if its matrices share B and their rows
// follow each other evenly.
std::optional<TiledProduct> stack_lines(const TiledProduct& product) {
  const MatrixBatch &A = product.A, &C = product.C;
  const auto follows = [](const MatrixBatch& x) {
    return x.rows == 1 || x.dims[0].stride == x.rows * x.row_stride;
  };
  if (product.B.dims[0].stride != 0 || !follows(A) || !follows(C) ||
      (C.cols > 1 && C.col_stride != 1)) {
    return std::nullopt;
  }
  TiledProduct stacked = heads_of_lines(product);
  stacked.A.rows = stacked.C.rows = line_of(product) * C.rows;
  stacked.A.row_stride = A.dims[0].stride / A.rows;
  stacked.C.row_stride = C.dims[0].stride / C.rows;
  return stacked;
}

// Where an operand is broadcast, a line may be too short to pay for the start
// of a chunk. The chunks then run across the lines.
template <typename S>
void multiply_lines(const TiledProduct& product) {
  constexpr int64_t kShortLine = 1024, kMostPasses = 8;
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  const int64_t line = line_of(product),
                entries = (C.rows + C.cols) * A.cols + C.rows * C.cols;
  if (C.count > line * line && line * entries < kShortLine && line > 1) {
    auto stacked = stack_lines(product);
    if (stacked || (stacked = stack_lines(product.transposed()))) {
      return multiply_lines<S>(*stacked);
    }
    TiledProduct pass = heads_of_lines(product);
    if (line <= kMostPasses && line_of(pass) > line) {
      for (int64_t i = 0; i < line; ++i) {
        pass.A.data = A.matrix<S>(i);
        pass.B.data = B.matrix<S>(i);
        pass.C.data = C.matrix<S>(i);
        multiply_lines<S>(pass);
      }
      return;
    }
  }
  multiply<S>(product, block_height(product));
}

template <typename S>
void run(const TiledProduct& product) {
  const MatrixBatch &A = product.A, &B = product.B, &C = product.C;
  // A tiny call is over before blocks and chunks could be planned.
  constexpr int64_t kFewestSteps = 2048, kShortSide = 64;
  if (C.count * C.rows * A.cols * C.cols <= kFewestSteps &&
      (A.cols <= kShortSide || C.count == 1) &&
      std::max({A.dims.size(), B.dims.size(), C.dims.size()}) == 1) {
    typename Chunks<S>::Scratch scratch;
    const Chunks<S> multiply_chunk(product, C.count, C.count);
    return multiply_chunk(0, C.count, scratch);
  }
  prepare_pages(C);
  multiply_lines<S>(product);
}

void tiled_product(const TiledProduct& product) {
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND2(
      kBFloat16, kHalf, product.C.dtype, "tiled_product", [&] {
        run<scalar_t>(product);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_product_stub, tiled_product)

} // namespace at::native
