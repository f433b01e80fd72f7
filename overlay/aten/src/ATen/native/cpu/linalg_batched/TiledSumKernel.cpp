#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledSum.h>

#if AT_BATCHED_LANES_ENABLED()

// See Note [Short sums]. Each function below is one of the orders in which the
// op's own kernel adds.

namespace at::native::batched {
namespace {

// The length of that kernel's vectors: see kKnowsRoundingOfAten.
template <typename V>
constexpr int kVector = 32 / sizeof(typename V::value_type);

template <typename V>
C10_ALWAYS_INLINE V in_turn(const V* x, int count, int step = 1) {
  V sum(0);
  for (int i = 0; i < count; ++i) {
    sum = sum + x[i * step];
  }
  return sum;
}

template <typename V>
C10_ALWAYS_INLINE V in_sixteens(const V* x, int count) {
  V whole(0);
  for (; count > 16; count -= 16, x += 16) {
    whole = whole + in_turn(x, 16);
  }
  return whole + in_turn(x, count);
}

// The terms are dealt to four sums, and the first also gets those left over.
template <typename V>
C10_ALWAYS_INLINE V in_four_sums(const V* x, int count, int step = 1) {
  V a(0), b(0), c(0), d(0);
  for (; count >= 4; count -= 4, x += 4 * step) {
    a = a + x[0];
    b = b + x[step];
    c = c + x[2 * step];
    d = d + x[3 * step];
  }
  for (; count > 0; --count, x += step) {
    a = a + x[0];
  }
  return a + b + c + d;
}

// Terms that are neighbours in memory are added as whole vectors. The sum
// starts with the terms left over, and then gains each lane of that vector.
template <typename V>
C10_ALWAYS_INLINE V by_vectors(const V* x, int count) {
  const int vectors = count / kVector<V>, whole = vectors * kVector<V>;
  V sum = in_turn(x + whole, count - whole);
  for (int lane = 0; lane < kVector<V>; ++lane) {
    sum = sum +
        (vectors == 1 ? x[lane] : in_four_sums(x + lane, vectors, kVector<V>));
  }
  return sum;
}

template <typename V>
void sum_columns(const MatrixBatch& terms, const MatrixBatch& sums) {
  Plan<V> plan(terms.count, /*width=*/1);
  const Region in = plan.load(terms), out = plan.produce(sums);
  // The op's own kernel takes columns four at a time, or four vectors of them
  // if they fill a vector. It sums the remaining columns in another order.
  const int together = in.cols < kVector<V> ? 4 : 4 * kVector<V>,
            grouped = in.cols - in.cols % together;
  const bool has_vectors = terms.row_stride == 1 && in.rows >= kVector<V>;
  plan.launch(
      in.rows * in.cols,
      [=](auto /*team*/, V* slab) {
        const Matrix<V> x = in.in(slab), result = out.in(slab);
        for (int j = 0; j < in.cols; ++j) {
          const V* const column = &x(0, j);
          result(0, j) = has_vectors ? by_vectors(column, in.rows)
              : j < grouped          ? in_sixteens(column, in.rows)
                                     : in_four_sums(column, in.rows);
        }
      },
      /*gain=*/has_vectors || in.cols >= kVector<V> ? 1 : 3);
}

void tiled_sum(const MatrixBatch& terms, const MatrixBatch& sums) {
  terms.dtype == kFloat ? sum_columns<Simd<float>>(terms, sums)
                        : sum_columns<Simd<double>>(terms, sums);
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_sum_stub, tiled_sum)

} // namespace at::native
