#pragma once

#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/linalg_batched/lapack/Buffer.h>
#include <ATen/native/linalg_batched/lapack/ScalarEig.h>
#include <c10/util/TypeCast.h>

// eig by LAPACK's geev. Our own iteration takes over each matrix on which that
// gives up. The op's own kernel cannot make the first attempt: it unpacks the
// vectors of such a matrix before it reads info, and can then write past its
// output.

#if AT_BUILD_WITH_LAPACK()

namespace at::native::batched {

template <typename E>
class LargeEig {
  using T = real_t<E>;
  using C = Complex<T>;
  using scalar_t = std::conditional_t<is_complex_v<E>, c10::complex<T>, T>;

 public:
  LargeEig(int64_t n, bool has_vectors)
      : n_(c10::checked_convert<int>(n, "int")),
        has_vectors_(has_vectors),
        matrix_(n * n),
        values_(2 * n),
        packed_(has_vectors && !is_complex_v<E> ? n * n : 1),
        work_(1),
        real_work_(2 * n) {
    geev(packed_);
    work_size_ = std::max(1, static_cast<int>(real_part(work_[0])));
    work_.resize(work_size_);
  }

  // V is dense and column-major, or has no columns. Returns false if the matrix
  // is not finite, or if neither iteration converges.
  bool run(const MatrixBatch& A, int64_t index, C* L, Matrix<C> V) {
    copy_column_major<E>(A, index, matrix_, n_);
    if (!is_finite(cast(matrix_), int64_t{n_} * n_)) {
      return false;
    }
    E* vectors = packed_;
    if constexpr (is_complex_v<E>) {
      vectors = has_vectors_ ? V.data : vectors;
    }
    if (geev(vectors) != 0) {
      return scalar_eig<E>(A, index, L, V);
    }
    if constexpr (is_complex_v<E>) {
      std::copy_n(&values_[0], n_, L);
    } else {
      unpack(L, V);
    }
    if (has_vectors_ && n_ <= kMaxLaneSize &&
        has_spoiled_vectors(columns_of<E>(A, index), L, V)) {
      scalar_eig<E>(A, index, L, V); // If it fails, LAPACK's results stay.
    }
    return true;
  }

 private:
  static scalar_t* cast(E* x) {
    return reinterpret_cast<scalar_t*>(x);
  }

  // Returns info. With a work size of -1, it only finds the best one.
  int geev(E* vectors) {
    int info = 0;
    lapackEig<scalar_t, T>(
        'N',
        has_vectors_ ? 'V' : 'N',
        n_,
        cast(matrix_),
        n_,
        cast(values_),
        /*vl=*/nullptr,
        1,
        cast(vectors),
        has_vectors_ ? n_ : 1,
        cast(work_),
        work_size_,
        real_work_,
        &info);
    return info;
  }

  // For a real matrix, geev gives the two parts of a complex vector in the
  // places of the vector and of its conjugate.
  void unpack(C* L, Matrix<C> V) {
    const Matrix<T> packed{packed_, V.rows, V.cols, n_};
    for (const auto k : c10::irange(n_)) {
      L[k] = C(values_[k], values_[n_ + k]);
    }
    for (const auto k : c10::irange(V.cols)) {
      const T im = L[k].im;
      for (const auto i : c10::irange(n_)) {
        V(i, k) = im == 0 ? C(packed(i, k))
            : im > 0      ? C(packed(i, k), packed(i, k + 1))
                          : C(packed(i, k - 1), -packed(i, k));
      }
      if (n_ <= kMaxLaneSize && (n_ > 2 || im != 0)) {
        choose_sign(columns_of(V), k);
      }
    }
  }

  // See Note [Phases of eig].
  static void choose_sign(Vectors<C> V, int64_t k) {
    // Only a real entry can be the one that LAPACK found largest.
    T pivot = 0;
    for (const auto i : c10::irange(V.size)) {
      const C x = V(i, k);
      pivot = x.im == 0 && std::abs(x.re) > std::abs(pivot) ? x.re : pivot;
    }
    if (pivot < 0) {
      V.multiply(k, C(T(-1)));
    }
  }

  int n_, work_size_ = -1;
  bool has_vectors_;
  Buffer<E> matrix_, values_, packed_, work_;
  Buffer<T> real_work_;
};

} // namespace at::native::batched

#endif
