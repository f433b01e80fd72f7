#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <utility>

namespace at::native::batched {

// Where the matrices of a tensor lie, once it is broadcast to a batch shape.
// Any strides will do, and neither a view nor a copy is made. Matrices are
// numbered in the row-major order of that shape. Strides count elements.
struct MatrixBatch {
  struct Dim {
    int64_t size, stride;
  };

  void* data = nullptr;
  ScalarType dtype = ScalarType::Undefined;
  int64_t count = 1;
  int64_t rows = 1, cols = 1;
  int64_t row_stride = 1, col_stride = 1;
  // Innermost first, merged where the strides allow, and never empty.
  c10::SmallVector<Dim, 4> dims;

  // Each element of the batch takes the last `rank` dimensions of the tensor: 2
  // for a matrix, 1 for a column, 0 for a number.
  MatrixBatch(
      void* pointer,
      ScalarType type,
      IntArrayRef sizes,
      IntArrayRef strides,
      int rank,
      IntArrayRef shape)
      : data(pointer), dtype(type) {
    int64_t own = static_cast<int64_t>(sizes.size()) - rank;
    if (rank >= 1) {
      rows = sizes[own];
      row_stride = strides[own];
    }
    if (rank == 2) {
      cols = sizes[own + 1];
      col_stride = strides[own + 1];
    }
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
      --own;
      if (*size == 1) {
        continue; // The stride of such a dimension is arbitrary.
      }
      const int64_t stride = own >= 0 && sizes[own] != 1 ? strides[own] : 0;
      if (!dims.empty() && stride == dims.back().size * dims.back().stride) {
        dims.back().size *= *size;
      } else {
        dims.push_back({*size, stride});
      }
      count *= *size;
    }
    if (dims.empty()) {
      dims.push_back({1, 0});
    }
  }

  C10_ALWAYS_INLINE int64_t offset(int64_t index) const {
    if (dims.size() == 1) {
      return index * dims[0].stride;
    }
    int64_t result = 0;
    for (size_t d = 0; d + 1 < dims.size(); ++d) {
      result += index % dims[d].size * dims[d].stride;
      index /= dims[d].size;
    }
    return result + index * dims.back().stride;
  }

  template <typename T>
  T* matrix(int64_t index) const {
    return static_cast<T*>(data) + offset(index);
  }

  // The number of elements from the first to the last, with any gaps.
  int64_t span() const {
    return offset(count - 1) + (rows - 1) * row_stride +
        (cols - 1) * col_stride + 1;
  }

  MatrixBatch transposed(bool transpose = true) const {
    MatrixBatch result = *this;
    if (transpose) {
      std::swap(result.rows, result.cols);
      std::swap(result.row_stride, result.col_stride);
    }
    return result;
  }

  MatrixBatch first_columns(int64_t number) const {
    MatrixBatch result = *this;
    result.cols = number;
    return result;
  }
};

} // namespace at::native::batched
