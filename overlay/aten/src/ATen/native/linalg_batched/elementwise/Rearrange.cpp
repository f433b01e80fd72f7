#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Rearrange.h>

#include <ATen/TensorIterator.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/elementwise/Call.h>

namespace at::native::batched {
namespace {

constexpr int64_t kLongestListedRow = 256;

// The offsets of a tensor's elements over these dimensions, which are innermost
// first.
std::vector<int64_t> list_row(IntArrayRef sizes, IntArrayRef strides) {
  std::vector<int64_t> row(c10::multiply_integers(sizes));
  size_t done = 1;
  for (const auto d : c10::irange(sizes.size())) {
    for (const size_t inner = done; done < inner * sizes[d]; ++done) {
      row[done] = row[done - inner] + strides[d];
    }
  }
  return row;
}

DimVector reversed_from(IntArrayRef numbers, int64_t first) {
  return DimVector(numbers.rbegin(), numbers.rend() - first);
}

bool join_gains(const ITensorListRef& tensors, int64_t rows, int64_t row) {
  const Tensor& first = tensors.front();
  const int64_t count = tensors.size(), size = first.element_size();
  bool are_dense = true, are_alike = true;
  for (const Tensor& tensor : tensors) {
    are_dense = are_dense && tensor.is_contiguous();
    are_alike = are_alike && tensor.numel() == first.numel();
  }
  if (!are_dense) {
    // The op's own kernel then passes over the result once for each tensor.
    // That is slow only if the result does not stay in the cache.
    return count >= 8 && row == count && row * size >= 64 &&
        rows * row * size >= (1 << 20);
  }
  if (size == 4) {
    return row <= 6 * count;
  }
  // Only on one thread does the op's own kernel go row by row.
  const bool goes_by_rows = first.is_floating_point() &&
      (threads_for_elements(rows * row) == 1 || at::get_num_threads() == 1);
  return are_alike && row <= 2 * count && (row >= 4 || goes_by_rows);
}

} // namespace

bool may_join(const ITensorListRef& tensors, int64_t dim) {
  if (tensors.size() < 2 || !is_plain_cpu(tensors.front())) {
    return false;
  }
  const Tensor& first = tensors.front();
  dim += dim < 0 ? first.dim() : 0;
  if (dim < 1 || dim >= first.dim() || !fits_a_lane(first)) {
    return false;
  }
  // The op's own kernel starts a loop for each row of each tensor. Each tensor
  // also costs ours a reader.
  const int64_t rows = c10::multiply_integers(first.sizes().slice(0, dim));
  if (rows < (forces_tiles() ? 2 : 1024)) {
    return false;
  }
  int64_t elements = 0;
  for (const Tensor& tensor : tensors) {
    if (!is_plain_cpu(tensor) || tensor.dtype() != first.dtype() ||
        tensor.dim() != first.dim() || tensor.numel() == 0) {
      return false;
    }
    elements += tensor.numel();
  }
  return elements / rows <= kLongestListedRow &&
      (forces_tiles() || join_gains(tensors, rows, elements / rows));
}

bool try_cat(
    const ITensorListRef& tensors,
    int64_t dim,
    const TensorBase& result) {
  if (!may_join(tensors, dim) || !is_plain_cpu(result) ||
      !result.is_contiguous() || result.dtype() != tensors.front().dtype()) {
    return false;
  }
  dim = c10::maybe_wrap_dim(dim, result.dim());
  const auto parts = tensors.materialize();
  ElementwiseCall call;
  call.output = result.mutable_data_ptr();
  call.element_size = result.element_size();
  call.sizes = {c10::multiply_integers(result.sizes().slice(dim))};
  for (const Tensor& part : parts) {
    if (may_overlap(part, result)) {
      return false;
    }
    call.inputs.push_back(
        {part.const_data_ptr(),
         call.element_size,
         {0},
         list_row(
             reversed_from(part.sizes(), dim),
             reversed_from(part.strides(), dim))});
  }
  for (int64_t d = dim - 1; d >= 0; --d) {
    if (result.size(d) > 1) {
      add_dimension(call, /*fixed=*/1, result.size(d), [&](size_t i) {
        return parts[i].get().stride(d);
      });
    }
  }
  return try_call(
      elementwise_problem(result, /*gains=*/true), Elementwise::Join, call);
}

bool may_index(const TensorBase& self) {
  // The result may be several times larger.
  return is_plain_cpu(self) && self.dim() > 1 &&
      is_movable(self.scalar_type()) && is_worth_a_look(4 * self.numel());
}

bool try_index(
    const TensorIteratorBase& iter,
    IntArrayRef indexed_sizes,
    IntArrayRef indexed_strides) {
  // The iterator's operands are the result, the source and then the indices.
  // Its dimensions are innermost first, and all strides count bytes.
  constexpr int kSource = 1, kIndices = 2;
  const TensorBase& result = iter.output_base();
  if (!is_worth_a_look(iter.numel()) || iter.numel() == 0 ||
      !is_plain_cpu(result) || !is_movable(result.scalar_type()) ||
      !result.is_non_overlapping_and_dense()) {
    return false;
  }
  // A row reaches as far as the last dimension along which an index varies.
  const IntArrayRef shape = iter.shape();
  int row_dims = 1;
  bool varies_first = false;
  for (const auto i : c10::irange(kIndices, iter.ntensors())) {
    if (iter.dtype(i) != kLong) {
      return false;
    }
    varies_first = varies_first || iter.strides(i)[0] != 0;
    for (const auto d : c10::irange(iter.ndim())) {
      row_dims = iter.strides(i)[d] == 0 ? row_dims : std::max(row_dims, d + 1);
    }
  }
  const IntArrayRef row_shape = shape.slice(0, row_dims);
  const int64_t length = c10::multiply_integers(row_shape),
                size = result.element_size();
  if (row_dims == iter.ndim() || length > kLongestListedRow) {
    return false;
  }
  const auto list = [&](int operand) {
    return list_row(row_shape, iter.strides(operand));
  };
  std::vector<int64_t> row = list(kSource);
  for (const auto k : c10::irange(indexed_sizes.size())) {
    const int operand = kIndices + static_cast<int>(k);
    const auto* const indices =
        static_cast<const char*>(iter.data_ptr(operand));
    const std::vector<int64_t> places = list(operand);
    const int64_t limit = indexed_sizes[k];
    for (const auto e : c10::irange(length)) {
      const int64_t index = c10::load<int64_t>(indices + places[e]);
      if (index < -limit || index >= limit) {
        return false; // The op's own kernel raises the error.
      }
      row[e] += (index < 0 ? index + limit : index) * indexed_strides[k];
    }
  }
  for (int64_t& offset : row) {
    offset /= size;
  }

  ElementwiseCall call;
  call.output = iter.data_ptr(0);
  call.element_size = size;
  call.sizes = {length};
  call.inputs.push_back({iter.data_ptr(kSource), size, {0}, std::move(row)});
  for (const auto d : c10::irange(row_dims, iter.ndim())) {
    add_dimension(call, /*fixed=*/1, shape[d], [&](size_t) {
      return iter.strides(kSource)[d] / size;
    });
  }
  const bool gains =
      iter.numel() >= 16 * length && (varies_first || shape[0] <= 16);
  return !may_overlap(iter.input_base(), result) &&
      try_call(elementwise_problem(result, gains), Elementwise::Copy, call);
}

} // namespace at::native::batched
