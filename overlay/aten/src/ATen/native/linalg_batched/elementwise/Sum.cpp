#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Sum.h>

#include <ATen/native/linalg_batched/elementwise/Terms.h>
#include <ATen/native/linalg_batched/kernels/TiledSum.h>

namespace at::native {

DEFINE_DISPATCH(tiled_sum_stub);

namespace batched {
namespace {

const Op& kSum = declare("sum", [](Op& op) {
  op.fallback = Fallback::OwnKernel;
  op.is_minor = true;
});

// The op's own kernel does well once its vectors are full. They run along the
// terms if those are neighbours, and across the sums if not.
bool sum_gains(const MatrixBatch& terms) {
  if (terms.cols >= 16 || !fills_lanes(terms)) {
    return false;
  }
  if (terms.row_stride != terms.cols) {
    // Such terms are fetched one by one.
    return terms.rows <= 6 && has_wide_vectors();
  }
  return terms.dtype == kFloat ||
      (terms.cols == 1 ? terms.rows <= 8
                       : terms.rows <= (terms.cols < 8 ? 32 : 16));
}

} // namespace

bool may_sum_in_tiles(const TensorBase& self, OptionalIntArrayRef dims) {
  return kKnowsRoundingOfAten && dims && may_reduce_in_tiles(self, *dims) &&
      is_float_or_double(self);
}

bool try_sum(
    const TensorBase& self,
    OptionalIntArrayRef dims,
    const TensorBase& result) {
  if (!may_sum_in_tiles(self, dims) || self.dtype() != result.dtype()) {
    return false;
  }
  auto terms = find_terms(self, *dims, result, kMostTerms);
  if (!terms) {
    return false;
  }
  if (lie_side_by_side(*terms)) {
    // Otherwise the op's own order may depend on the number of threads.
    terms = side_by_side(*terms);
    if (terms->col_stride != 1 || terms->row_stride == 1 ||
        terms->rows * terms->cols > kMaxLaneSize * kMaxLaneSize) {
      return false;
    }
  }
  Problem problem{&kSum, terms->dtype, terms->count, terms->rows, terms->cols};
  problem.tiling = sum_gains(*terms) ? Tiling::BeatsLanes : Tiling::Slow;
  if (choose_route(problem) != Route::Tiled) {
    return false;
  }
  tiled_sum_stub(kCPU, *terms, rows_of(result, *terms));
  return true;
}

} // namespace batched
} // namespace at::native
