#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/lapack/LargeEigh.h>

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/algorithms/Grading.h>
#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/linalg_batched/algorithms/Signs.h>
#include <ATen/native/linalg_batched/kernels/TiledFactors.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_eigh.h>
#endif

#include <array>

namespace at::native::batched {
namespace {

// See Note [Reduced matrices].
template <typename E>
bool is_reduced(const MatrixBatch& batch, int64_t index) {
  return has_small_blocks(columns_of<E>(batch, index), /*hermitian=*/true);
}

template <typename E>
bool has_graded_diagonal(const MatrixBatch& batch, int64_t index) {
  const Vectors<E> A = columns_of<E>(batch, index);
  return A.size <= kMaxLaneSize &&
      is_graded(A.size, [&](int64_t k) { return real_part(A(k, k)); }) &&
      !is_reduced<E>(batch, index);
}

// Whether a kernel takes such matrices too, and has to be agreed with.
bool has_kernel(const Tensor& A) {
  return A.size(-1) <= (A.is_complex() ? kMaxLaneSize : kMaxTiledSide);
}

bool any_graded(const MatrixBatch& A) {
  bool found = false;
  with_scalar_lanes(A.dtype, [&](auto entry) {
    for (int64_t i = 0; i < A.count && !found; ++i) {
      found = has_graded_diagonal<decltype(entry)>(A, i);
    }
  });
  return found;
}

// Decomposes copies of the matrices whose diagonals are sorted, and then puts
// the rows of the eigenvectors back in their original order.
template <typename E>
void sorted_eigh(
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V) {
  using T = real_t<E>;
  const IntArrayRef shape = batch_shape(A);
  const int64_t n = A.size(-1);
  const MatrixBatch source = input(A, 2, shape).transposed(upper);
  // The op's own kernel would copy A into V, so the sorted copies can go there.
  const Tensor sorted =
      V.numel() > 0 ? V : empty_beside(A, A.sizes(), A.scalar_type());
  const MatrixBatch copies = output(sorted, 2, shape);
  std::vector<T> origins(source.count * n);
  std::vector<E> entries(n * n);
  const Matrix<E> M{entries.data(), n, n, n};
  std::array<T, kMaxLaneSize> sizes;
  const auto load = [&](Vectors<E> from, bool conjugated) {
    assign(M, [&](int64_t i, int64_t j) {
      return conjugated ? conj(from(i, j)) : from(i, j);
    });
  };
  const auto store = [&](int64_t index) {
    const Vectors<E> to = columns_of<E>(copies, index);
    for (const auto j : c10::irange(n)) {
      for (const auto i : c10::irange(n)) {
        to(i, j) = M(i, j);
      }
    }
  };

  for (const auto index : c10::irange(source.count)) {
    load(columns_of<E>(source, index), upper);
    sort_diagonal(
        has_graded_diagonal<E>(source, index),
        M,
        &origins[index * n],
        sizes.data());
    store(index);
  }
  call_eigh(sorted, /*upper=*/false, L, V);
  for (int64_t index = 0; index < source.count && V.numel() > 0; ++index) {
    load(columns_of<E>(copies, index), /*conjugated=*/false);
    restore_rows(&origins[index * n], M);
    if (is_complex_v<E> && upper && is_reduced<E>(source, index)) {
      for (const auto k : c10::irange(n - 1)) {
        E below = conj(columns_of<E>(source, index)(k + 1, k));
        move_phase_to_first_row(true, make_reflector(&below, 1), M, k);
      }
    }
    store(index);
  }
}

} // namespace

void call_eigh(const Tensor& A, bool upper, Tensor L, Tensor V) {
  const StockGuard stock;
  at::_linalg_eigh_out(L, V, A, upper ? "U" : "L", V.dim() >= 2);
}

bool eigh_needs_adjusting(const Tensor& A, bool upper, const Tensor& V) {
  return has_kernel(A) &&
      (V.numel() > 0 ||
       any_graded(input(A, 2, batch_shape(A)).transposed(upper)));
}

void adjusted_eigh(
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V) {
  if (!has_kernel(A)) {
    call_eigh(A, upper, L, V);
    return;
  }
  const IntArrayRef shape = batch_shape(A);
  const MatrixBatch source = input(A, 2, shape).transposed(upper);
  with_scalar_lanes(source.dtype, [&](auto entry) {
    using E = decltype(entry);
    if (any_graded(source)) {
      sorted_eigh<E>(A, upper, L, V);
    } else {
      call_eigh(A, upper, L, V);
    }
    if (V.numel() > 0) {
      const MatrixBatch vectors = output(V, 2, shape);
      for (const auto index : c10::irange(source.count)) {
        choose_eigenvector_signs(
            is_reduced<E>(source, index), columns_of<E>(vectors, index));
      }
    }
  });
}

} // namespace at::native::batched
