#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>
#include <ATen/native/linalg_batched/algorithms/Precision.h>

// Note [Signs of vectors]
// An eigenvector or a pair of singular vectors is determined only up to a sign,
// or a phase. LAPACK's sign depends on how many sweeps it takes, and so on
// rounding, unless the matrix is very small. Where it is that small the lanes
// take LAPACK's steps and get its signs. For any other matrix that a kernel
// takes, every route ends with the functions here, which choose by the first
// sizeable entry of a vector.

namespace at::native::batched {

namespace detail {

template <typename V>
BATCHED_INLINE V sign_of(V x) {
  return select(V(0) > x, V(-1), V(1));
}

// Returns the phase of the first sizeable entry of a unit vector. The limit for
// being sizeable lies above rounding errors, and is a number that a structured
// matrix is unlikely to produce.
template <typename E>
BATCHED_INLINE E leading_phase(Vectors<E> X, int64_t k) {
  using V = real_t<E>;
  const V limit(0.000731), size(X.size);
  E lead = X(0, k);
  for (int64_t i = 1; i < X.size; ++i) {
    const auto too_small = limit > add_square(lead, V(0)) * size;
    if (!any(too_small)) {
      break;
    }
    lead = select(too_small, X(i, k), lead);
  }
  if constexpr (is_complex_v<E>) {
    using std::sqrt;
    return lead / sqrt(squared_modulus(lead));
  } else {
    return sign_of(lead);
  }
}

// Gives the eigenvectors of the real [[a, b], [b, c]] the signs that laev2
// does.
template <typename V>
BATCHED_INLINE void choose_signs_as_laev2(V a, V b, V c, Vectors<V> Q) {
  const auto rises = c > a;
  const auto coupled = abs1(b) >
      V(Precision<V>::kEps) * select(abs1(a) > abs1(c), abs1(c), abs1(a));
  // Each eigenvector is closer to one axis than to the other. These are the
  // signs of its entry on that axis.
  const V first = select(coupled, select(a == c, sign_of(b), V(-1)), V(1));
  const V second = select(
      coupled, first * sign_of(a + c) * select(rises, V(-1), V(1)), V(1));
  // Equal eigenvalues keep the order of the axes.
  const auto in_order = abs1(Q(0, 0)) > abs1(Q(1, 0));
  const auto first_leads = (coupled & rises) | ((!coupled) & in_order);
  Q.multiply(
      0, sign_of(select(first_leads, first * Q(0, 0), second * Q(1, 0))));
  Q.multiply(
      1, sign_of(select(first_leads, second * Q(1, 1), first * Q(0, 1))));
}

} // namespace detail

// Makes the first sizeable entry of each eigenvector real and positive. A real
// matrix of two rows gets LAPACK's signs instead. A is read only in that case,
// and only its lower triangle.
template <typename E>
C10_HOST_DEVICE void choose_eigenvector_signs(Vectors<E> A, Vectors<E> Q) {
  if constexpr (!is_complex_v<E>) {
    if (Q.count == 2) {
      detail::choose_signs_as_laev2(A(0, 0), A(1, 0), A(1, 1), Q);
      return;
    }
  }
  for (int64_t k = 0; k < Q.count; ++k) {
    Q.multiply(k, conj(detail::leading_phase(Q, k)));
  }
}

// Whether gesdd starts with a QR factorization, which leaves less to rotate.
template <typename E>
BATCHED_INLINE bool starts_with_qr(int64_t rows, int64_t cols) {
  return rows > cols &&
      rows >= (is_complex_v<E> ? cols * 17 / 9 : cols * 11 / 6);
}

// With more columns than this, rounding decides LAPACK's signs too often.
template <typename E>
constexpr int64_t kLapackSignColumns =
    sizeof(typename Precision<E>::T) == sizeof(float) ? 4 : 8;

// LAPACKs differ among themselves on a matrix that is wide, or is neither
// square nor tall enough for QR. In single precision four columns are
// borderline, and count only for the square matrix, which takes lanes in any
// batch.
template <typename E>
BATCHED_INLINE bool has_lapack_signs(int64_t rows, int64_t cols) {
  const bool borderline = kLapackSignColumns<E> == 4 && cols == 4;
  return cols <= kLapackSignColumns<E> &&
      (rows == cols || (starts_with_qr<E>(rows, cols) && !borderline));
}

// Returns the sign that the first entry of LAPACK's first right singular vector
// usually has. It comes from the first reflector, which negates the first
// column unless that is zero below its first entry. A is not wide, and
// `transposed` says that it is the transpose of the caller's wide matrix.
template <typename E>
BATCHED_INLINE real_t<E> first_vector_sign(Vectors<E> A, bool transposed) {
  using V = real_t<E>;
  V below(0);
  for (int64_t i = 1; i < A.size && any(below == V(0)); ++i) {
    below = larger(abs1(A(i, 0)), below);
  }
  const V sign = transposed ? V(1) : detail::sign_of(real_part(A(0, 0)));
  return select(below > V(0), -sign, sign);
}

// Chooses the signs in A = U diag(s) W^T, where A is not wide. The first
// sizeable entry of each column of W becomes real. In the first column it takes
// `first_sign`, and in the others it is positive.
template <typename E>
C10_HOST_DEVICE void choose_singular_vector_signs(
    real_t<E> first_sign,
    bool transposed,
    Vectors<E> U,
    Vectors<real_t<E>> s,
    Vectors<E> W) {
  using V = real_t<E>;
  const bool keeps_lapack_signs =
      !transposed && has_lapack_signs<E>(U.size, W.count);
  for (int64_t k = 0; k < W.count; ++k) {
    // Rounding errors decide LAPACK's sign for a value that is zero.
    const auto chosen = keeps_lapack_signs
        ? s(0, 0) * V(64 * Precision<E>::kEps) > s(k, 0)
        : V(1) > V(0);
    if (any(chosen)) {
      const V wanted = k == 0 ? first_sign : V(1);
      const E phase =
          select(chosen, detail::leading_phase(W, k) * wanted, E(V(1)));
      W.multiply(k, conj(phase));
      U.multiply(k, phase);
    }
  }
  for (int64_t k = W.count; k < U.count && !keeps_lapack_signs; ++k) {
    U.multiply(k, conj(detail::leading_phase(U, k)));
  }
}

} // namespace at::native::batched
