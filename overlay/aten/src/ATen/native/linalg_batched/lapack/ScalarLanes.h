#pragma once

#include <ATen/Dispatch.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

// Runs the lanes' algorithms on one matrix where it lies, with float or double
// as the lane type. See Note [Lane types].

namespace at::native::batched {

// Calls f(entry), whose type is the entry type for a tensor of this dtype.
template <typename F>
void with_scalar_lanes(ScalarType dtype, const F& f) {
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(dtype, "batched_linalg", [&] {
    using T = typename c10::scalar_value_type<scalar_t>::type;
    f(std::conditional_t<std::is_same_v<T, scalar_t>, T, Complex<T>>(T(0)));
  });
}

template <typename E>
Vectors<E> columns_of(const MatrixBatch& batch, int64_t index) {
  return {
      batch.matrix<E>(index),
      batch.rows,
      batch.cols,
      batch.row_stride,
      batch.col_stride};
}

// Whether a matrix is finite, or the part of it that eigh reads: its lower
// triangle, without the imaginary parts on the diagonal.
inline bool is_finite_matrix(
    const MatrixBatch& batch,
    int64_t index,
    bool hermitian = false) {
  bool finite = true;
  with_scalar_lanes(batch.dtype, [&](auto entry) {
    using E = decltype(entry);
    const Vectors<E> A = columns_of<E>(batch, index);
    const auto check = [&](E x) {
      finite &= std::isfinite(real_part(x));
      if constexpr (is_complex_v<E>) {
        finite &= std::isfinite(x.im);
      }
    };
    for (int64_t j = 0; j < A.count; ++j) {
      if (hermitian) {
        check(E(real_part(A(j, j))));
      }
      for (int64_t i = hermitian ? j + 1 : 0; i < A.size; ++i) {
        check(A(i, j));
      }
    }
  });
  return finite;
}

} // namespace at::native::batched
