#pragma once

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/elementwise/QuickTests.h>
#include <c10/util/OptionalArrayRef.h>

// Shows a reduction as that of the columns of a batch of matrices.

namespace at::native::batched {

// A quick test. Most calls fail it, and so are neither slowed nor counted.
inline bool may_reduce_in_tiles(const TensorBase& self, IntArrayRef dims) {
  return is_plain_cpu(self) && !dims.empty() &&
      static_cast<int64_t>(dims.size()) < self.dim() &&
      is_worth_a_look(self.numel());
}

// One column for each element of a contiguous result. There are none unless a
// single stride leads through the terms of an element, of which there are 2 to
// `most`. `dims` has been checked against `self`.
inline std::optional<MatrixBatch> find_terms(
    const TensorBase& self,
    IntArrayRef dims,
    const TensorBase& result,
    int64_t most) {
  c10::SmallVector<MatrixBatch::Dim, 4> reduced;
  DimVector shape(self.sizes());
  int64_t terms = 1;
  for (const int64_t dim : dims) {
    const int64_t d = c10::maybe_wrap_dim(dim, self.dim());
    if (shape[d] > 1) {
      reduced.push_back({shape[d], self.strides()[d]});
      terms *= std::exchange(shape[d], 1);
    }
  }
  if (terms < 2 || terms > most || self.numel() == 0 || !is_plain_cpu(result) ||
      !result.is_contiguous() || may_overlap(self, result)) {
    return std::nullopt;
  }
  std::sort(reduced.begin(), reduced.end(), [](const auto& a, const auto& b) {
    return a.stride < b.stride;
  });
  int64_t next = reduced[0].stride;
  for (const auto& dim : reduced) {
    if (dim.stride != next || next == 0) {
      return std::nullopt;
    }
    next *= dim.size;
  }
  MatrixBatch columns = input(self, 0, shape);
  columns.rows = terms;
  columns.row_stride = reduced[0].stride;
  return columns;
}

// Whether the neighbouring columns lie closer together than the terms of one.
// The ops' own kernels then run across the columns.
inline bool lie_side_by_side(const MatrixBatch& columns) {
  return columns.count > 1 && columns.dims[0].stride <= columns.row_stride;
}

// Makes matrices of the columns along the innermost dimension of their batch.
inline MatrixBatch side_by_side(MatrixBatch columns) {
  columns.cols = columns.dims[0].size;
  columns.col_stride = columns.dims[0].stride;
  columns.count /= columns.cols;
  columns.dims.erase(columns.dims.begin());
  if (columns.dims.empty()) {
    columns.dims.push_back({1, 0});
  }
  return columns;
}

// A contiguous result, as one row for each matrix of terms.
inline MatrixBatch rows_of(const TensorBase& result, const MatrixBatch& terms) {
  MatrixBatch rows = output(result, 0, {});
  rows.dims = {{terms.count, terms.cols}};
  rows.count = terms.count;
  rows.cols = rows.row_stride = terms.cols;
  return rows;
}

// Whether the lanes are filled, and most groups are evenly spaced. The other
// groups take divisions to find their matrices.
inline bool fills_lanes(const MatrixBatch& batch) {
  return batch.dims[0].size >= (batch.dims.size() == 1 ? 16 : 64);
}

} // namespace at::native::batched
