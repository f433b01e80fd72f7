#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Sum.h>

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/kernels/TiledProduct.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

namespace at::native::batched {
namespace {

const Op& kSum = declare("sum", [](Op& op) {
  op.fallback = Fallback::OwnKernel;
  op.is_minor = true;
});

// A longer sum needs the cascade of the op's own kernel to stay as accurate.
constexpr int64_t kMostTerms = 32;
// From this many numbers side by side, that kernel's vector loops do well.
constexpr int64_t kManySums = 16;

MatrixBatch matrices(
    const TensorBase& tensor,
    const void* data,
    MatrixBatch::Dim batch,
    MatrixBatch::Dim rows,
    MatrixBatch::Dim cols) {
  MatrixBatch result(tensor, const_cast<void*>(data), /*rank=*/0, {});
  result.dims = {batch};
  result.count = batch.size;
  result.rows = rows.size;
  result.row_stride = rows.stride;
  result.cols = cols.size;
  result.col_stride = cols.stride;
  return result;
}

} // namespace

bool may_sum_in_tiles(const TensorBase& self, OptionalIntArrayRef dims) {
  return dims && dims->size() == 1 && is_plain_cpu(self) &&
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
  if (terms < 2 || terms > kMostTerms) {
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
  problem.tiling = inner < kManySums ? Tiling::BeatsLanes : Tiling::Slow;
  if (choose_route(problem) != Route::Tiled) {
    return false;
  }
  static const std::vector<float> kFloats(kMostTerms, 1);
  static const std::vector<double> kDoubles(kMostTerms, 1);
  const void* const ones = self.scalar_type() == kFloat
      ? static_cast<const void*>(kFloats.data())
      : kDoubles.data();
  const void *const in = self.const_data_ptr(),
                    *const out = result.mutable_data_ptr();
  if (inner == 1) {
    tiled_product_stub(
        kCPU,
        RealProduct{
            matrices(self, in, {1, 0}, {outer, terms}, {terms, 1}),
            matrices(self, ones, {1, 0}, {terms, 1}, {1, 1}),
            matrices(self, out, {1, 0}, {outer, 1}, {1, 1}),
            /*beta=*/0,
            /*alpha=*/1});
  } else {
    tiled_product_stub(
        kCPU,
        RealProduct{
            matrices(self, ones, {outer, 0}, {1, 1}, {terms, 1}),
            matrices(
                self, in, {outer, terms * inner}, {terms, inner}, {inner, 1}),
            matrices(self, out, {outer, inner}, {1, 1}, {inner, 1}),
            /*beta=*/0,
            /*alpha=*/1});
  }
  return true;
}

} // namespace at::native::batched
