#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Sum.h>

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/kernels/TiledSum.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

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
bool gains(ScalarType dtype, int64_t terms, int64_t side_by_side) {
  if (side_by_side >= 16) {
    return false;
  }
  return dtype == kFloat ||
      (side_by_side == 1 ? terms <= 8 : side_by_side < 8 || terms <= 16);
}

// Dense memory, seen as a batch of row-major matrices.
MatrixBatch
reshaped(MatrixBatch batch, int64_t count, int64_t rows, int64_t cols) {
  batch.dims = {{count, rows * cols}};
  batch.count = count;
  batch.rows = rows;
  batch.cols = batch.row_stride = cols;
  return batch;
}

} // namespace

bool may_sum_in_tiles(const TensorBase& self, OptionalIntArrayRef dims) {
  return kKnowsRoundingOfAten && dims && dims->size() == 1 &&
      is_plain_cpu(self) &&
      (self.scalar_type() == kFloat || self.scalar_type() == kDouble) &&
      self.dim() >= 2 && (self.numel() >= 4096 || forces_tiles());
}

bool try_sum(
    const TensorBase& self,
    OptionalIntArrayRef dims,
    const TensorBase& result) {
  if (!may_sum_in_tiles(self, dims) || self.dtype() != result.dtype() ||
      !is_plain_cpu(result) || !result.is_contiguous() || self.numel() == 0 ||
      !self.is_non_overlapping_and_dense() || may_overlap(self, result)) {
    return false;
  }
  const int64_t dim = c10::maybe_wrap_dim(dims->front(), self.dim());
  const int64_t terms = self.size(dim), inner = self.stride(dim);
  if (terms < 2 || terms > kMostTerms ||
      terms * inner > kMaxLaneSize * kMaxLaneSize) {
    return false;
  }
  // The other dimensions have to lie in the order of the result's.
  int64_t expected = 1;
  for (int64_t d = self.dim() - 1; d >= 0; --d) {
    if (d != dim && self.size(d) > 1) {
      expected *= expected == inner ? terms : 1;
      if (self.stride(d) != expected) {
        return false;
      }
      expected *= self.size(d);
    }
  }
  const int64_t outer = result.numel() / inner;
  Problem problem{&kSum, self.scalar_type(), outer, terms, inner};
  problem.tiling =
      gains(problem.dtype, terms, inner) ? Tiling::BeatsLanes : Tiling::Slow;
  if (choose_route(problem) != Route::Tiled) {
    return false;
  }
  tiled_sum_stub(
      kCPU,
      reshaped(input(self, 0, {}), outer, terms, inner),
      reshaped(output(result, 0, {}), outer, 1, inner));
  return true;
}

} // namespace batched
} // namespace at::native
