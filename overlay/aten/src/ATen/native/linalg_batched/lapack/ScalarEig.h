#pragma once

#include <ATen/native/linalg_batched/algorithms/Eig.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <vector>

// The lanes' eig for one matrix of any size, on which LAPACK has failed.

namespace at::native::batched {

// V is dense, or has no columns if only the values L are wanted. Returns false,
// and changes neither, if A is not finite or the iteration does not converge.
template <typename E, typename C = Complex<real_t<E>>>
bool scalar_eig(const MatrixBatch& A, int64_t index, C* L, Matrix<C> V) {
  const int64_t n = A.rows, k = V.cols;
  std::vector<E> entries(n * n + (is_complex_v<E> ? 0 : k * k));
  std::vector<C> values(n), work(3 * n), vectors(k * k),
      triangle(is_complex_v<E> ? 0 : k * k);
  const Matrix<E> H{entries.data(), n, n, n};
  const Matrix<C> Q{vectors.data(), k, k, k};
  copy_column_major(A, index, H.data, n);
  const auto run = [&](Matrix<E> Z, Matrix<C> T) {
    return eig(H, Z, T, values.data(), Q, work.data(), kSweepsForEachValue);
  };
  bool failed = false;
  if constexpr (is_complex_v<E>) {
    failed = run(Q, H);
  } else {
    failed = run({H.column(n), k, k, k}, {triangle.data(), k, k, k});
  }
  if (!failed) {
    std::copy(values.begin(), values.end(), L);
    std::copy(vectors.begin(), vectors.end(), V.data);
  }
  return !failed;
}

// Whether LAPACK's results for A show the faults of Note [Repeated values of
// eig] at the value zero: a subnormal value, or nearly dependent vectors. A
// matrix that is mostly zero may be defective, and then has to have those.
template <typename E, typename C>
bool has_spoiled_vectors(Vectors<E> A, const C* L, Matrix<C> V) {
  using T = real_t<E>;
  const int64_t n = V.rows;
  T largest = 0;
  for (const auto k : c10::irange(n)) {
    largest = larger(abs1(L[k]), largest);
  }
  const T noise = largest * 8 * Precision<T>::kEps;
  std::vector<int64_t> zero_values;
  bool has_subnormal = false, has_tie = false;
  for (const auto k : c10::irange(n)) {
    if (const T size = abs1(L[k]); size < noise) {
      has_subnormal |= size > 0 && size < Precision<T>::kMin;
      for (const int64_t j : zero_values) {
        has_tie |= abs1(L[k] - L[j]) < noise / 1024;
      }
      zero_values.push_back(k);
    }
  }
  if (!has_subnormal && !has_tie) {
    return false;
  }
  int64_t zero_entries = 0;
  for (const auto j : c10::irange(n)) {
    for (const auto i : c10::irange(n)) {
      zero_entries += abs1(A(i, j)) == 0;
    }
  }
  if (2 * zero_entries >= n * (n - 1)) {
    return false;
  }
  const auto count = static_cast<int64_t>(zero_values.size());
  std::vector<C> entries(n * count);
  const Matrix<C> R{entries.data(), n, count, n};
  assign(R, [&](int64_t i, int64_t j) { return V(i, zero_values[j]); });
  bool spoiled = has_subnormal;
  for (int64_t k = 0; k < count && !spoiled; ++k) {
    reduce_column(R, k);
    spoiled = abs1(R(k, k)) < T(0.01);
  }
  return spoiled;
}

} // namespace at::native::batched
