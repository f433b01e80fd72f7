#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Elementwise.h>

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

namespace at::native {

DEFINE_DISPATCH(tiled_elementwise_stub);

namespace batched {
namespace {

const Op& kElementwise = declare("elementwise", [](Op& op) {
  op.fallback = Fallback::OwnKernel;
  op.is_minor = true;
});

// Below this, listing the kernel's moves takes longer than they save.
constexpr int64_t kFewestElements = 4096;

bool is_worth_a_look(int64_t elements) {
  return elements >= kFewestElements || forces_tiles();
}

// The stride of a tensor along a dimension of the shape that it broadcasts to,
// or -1 if it does not broadcast.
int64_t stride_along(const TensorBase& tensor, IntArrayRef shape, int64_t d) {
  const int64_t own = d - static_cast<int64_t>(shape.size()) + tensor.dim();
  const int64_t size = own < 0 ? 1 : tensor.sizes()[own];
  return size == 1 ? 0 : size == shape[d] ? tensor.strides()[own] : -1;
}

// Orders the dimensions as the result's lie in memory, and merges those that
// both operands allow. Returns false if an operand does not broadcast.
bool find_dims(
    const TensorBase& a,
    const TensorBase* b,
    const TensorBase& result,
    ElementwiseCall& call) {
  const IntArrayRef shape = result.sizes(), strides = result.strides();
  DimVector order;
  for (const auto d : c10::irange(result.dim())) {
    if (stride_along(a, shape, d) < 0 ||
        (b && stride_along(*b, shape, d) < 0)) {
      return false;
    }
    if (shape[d] > 1) {
      order.push_back(d);
    }
  }
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
    return strides[i] < strides[j];
  });
  for (const int64_t d : order) {
    const ElementwiseCall::Dim dim{
        shape[d],
        {stride_along(a, shape, d), b ? stride_along(*b, shape, d) : 0}};
    auto* const inner = call.dims.empty() ? nullptr : &call.dims.back();
    if (inner && dim.strides[0] == inner->size * inner->strides[0] &&
        dim.strides[1] == inner->size * inner->strides[1]) {
      inner->size *= dim.size;
    } else {
      call.dims.push_back(dim);
    }
  }
  return a.dim() <= result.dim();
}

// Whether the op's own kernel has a poor inner loop.
bool has_poor_rows(const ElementwiseCall& call, int64_t elements) {
  const auto &row = call.dims[0], &next = call.dims[1];
  const int64_t bytes = row.size * call.element_size;
  if (std::max(row.strides[0], row.strides[1]) > 1 && bytes >= 64) {
    // A single matrix has transposing kernels of its own, and ours transposes
    // four rows at a time.
    return row.size <= 2 * kMaxLaneSize && next.size >= 4 &&
        call.dims.size() > 2;
  }
  // What is saved is the start of a loop for each row. That has to pay for
  // listing the moves, and for copying the rows of an operand with gaps.
  const bool has_gaps = std::max(next.strides[0], next.strides[1]) > row.size;
  return elements / row.size >= 2048 && (has_gaps ? bytes <= 32 : bytes < 64);
}

// Whether masking a batch of matrices beats tril's and triu's own kernel.
bool gains_from_mask(
    const TensorBase& self,
    int64_t zeros,
    const TensorBase& result) {
  const int64_t rows = self.size(-2), cols = self.size(-1),
                row_bytes = cols * self.element_size(),
                all_rows = self.numel() / cols;
  if (self.is_same(result)) {
    // That kernel then writes only the zeros, while a mask rewrites every
    // entry.
    return row_bytes <= 128 && 4 * zeros >= rows * cols && all_rows >= 512;
  }
  // It copies long rows well. A large matrix does not stay in the nearest cache
  // while it is transposed.
  return all_rows >= 128 && (rows >= 4 || cols < 32) &&
      (self.stride(-1) == 1 || rows * row_bytes <= 16384);
}

// Where an operand lies partly on the result, the order of the loops shows.
bool is_safe(const TensorBase& operand, const TensorBase& result) {
  return coincide(operand, result) || !may_overlap(operand, result);
}

bool run(
    Elementwise op,
    const TensorBase& a,
    const TensorBase* b,
    const TensorBase& result) {
  ElementwiseCall call{a.element_size(), nullptr, {}, {}};
  if (!is_plain_cpu(result) || !result.is_non_overlapping_and_dense() ||
      result.numel() == 0 || !find_dims(a, b, result, call) ||
      call.dims.size() < 2) {
    return false;
  }
  if (call.dims[0].size > kLongestElementwiseRow || !is_safe(a, result) ||
      (b && !is_safe(*b, result))) {
    return false;
  }
  Problem problem{&kElementwise, a.scalar_type(), 1, 1, result.numel()};
  problem.tiling =
      op == Elementwise::Mask || has_poor_rows(call, result.numel())
      ? Tiling::BeatsLanes
      : Tiling::Slow;
  if (choose_route(problem) != Route::Tiled) {
    return false;
  }
  call.output = result.mutable_data_ptr();
  call.inputs = {a.const_data_ptr(), b ? b->const_data_ptr() : nullptr};
  tiled_elementwise_stub(kCPU, op, call);
  return true;
}

bool has_4_or_8_bytes(const TensorBase& tensor) {
  return tensor.element_size() == 4 || tensor.element_size() == 8;
}

} // namespace

bool may_be_tiled(const TensorBase& a, const TensorBase& b) {
  return is_plain_cpu(a) && is_plain_cpu(b) && a.dtype() == b.dtype() &&
      a.dim() > 0 && b.dim() > 0 &&
      !(a.is_contiguous() && b.is_contiguous() && a.numel() == b.numel() &&
        a.sizes() == b.sizes()) &&
      is_worth_a_look(std::max(a.numel(), b.numel()));
}

bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const TensorBase& result) {
  const ScalarType dtype = a.scalar_type();
  return (dtype == kFloat || dtype == kDouble) && may_be_tiled(a, b) &&
      result.scalar_type() == (op >= Elementwise::Equal ? kBool : dtype) &&
      run(op, a, &b, result);
}

bool try_add(
    const TensorBase& a,
    const TensorBase& b,
    const Scalar& alpha,
    const TensorBase& result) {
  // With another alpha, the result depends on whether a product is fused.
  const auto factor = alpha.toComplexDouble();
  return (factor == 1.0 && try_binary(Elementwise::Add, a, b, result)) ||
      (factor == -1.0 && try_binary(Elementwise::Sub, a, b, result));
}

bool try_copy(const TensorBase& target, const TensorBase& source) {
  return may_be_tiled(target, source) && has_4_or_8_bytes(source) &&
      run(Elementwise::Copy, source, nullptr, target);
}

bool try_triangle(
    const TensorBase& self,
    int64_t diagonal,
    bool upper,
    const TensorBase& result) {
  const int64_t rows = self.size(-2), cols = self.size(-1);
  // The mask is made for each call, which pays only over several matrices.
  // The op's own kernel raises an error for the unsigned types.
  if (self.dim() < 3 || self.numel() == 0 || rows > kMaxLaneSize ||
      cols > kMaxLaneSize || !is_plain_cpu(self) || !has_4_or_8_bytes(self) ||
      isBarebonesUnsignedType(self.scalar_type()) ||
      !is_worth_a_look(self.numel() < 8 * rows * cols ? 0 : self.numel()) ||
      policy() == Policy::Stock) {
    return false;
  }
  diagonal = std::clamp(diagonal, -rows, cols);
  // The number of entries in a row that lie left of the triangle's edge.
  const auto left_in = [&](int64_t i) {
    return std::clamp<int64_t>(i + diagonal + !upper, 0, cols);
  };
  int64_t zeros = 0;
  for (const auto i : c10::irange(rows)) {
    zeros += upper ? left_in(i) : cols - left_in(i);
  }
  if (!gains_from_mask(self, zeros, result) && !forces_tiles()) {
    return false;
  }
  const TensorBase mask =
      at::detail::empty_cpu({rows, cols}, self.scalar_type());
  const int64_t size = self.element_size();
  auto* row = static_cast<uint8_t*>(mask.mutable_data_ptr());
  for (int64_t i = 0; i < rows; ++i, row += cols * size) {
    const int64_t left = left_in(i);
    std::fill_n(row, left * size, upper ? 0 : 0xff);
    std::fill_n(row + left * size, (cols - left) * size, upper ? 0xff : 0);
  }
  return run(Elementwise::Mask, self, &mask, result);
}

} // namespace batched
} // namespace at::native
