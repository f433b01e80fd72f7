#pragma once

#include <ATen/native/linalg_batched/algorithms/Reduced.h>
#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// Note [Signs of vectors]
// An eigenvector or a pair of singular vectors is determined only up to a sign,
// or a phase. LAPACK's sign depends on how many sweeps it takes, and so on
// rounding, unless the matrix is very small or is one of Note [Reduced
// matrices]. There the lanes take LAPACK's steps and get its signs. For any
// other matrix that a kernel takes, every route ends with the functions here,
// which choose by the first sizeable entry of a vector.
//
// Of a pair of singular vectors, the shorter one decides. A matrix that no
// kernel takes keeps LAPACK's signs, and so do the extra columns of a full U
// with over 64 rows, if the matrix is one of Note [Tall matrices].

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
BATCHED_INLINE E leading_phase(Vectors<E> X, Index k) {
  using V = real_t<E>;
  const V limit(0.000731), size(X.size);
  E lead = X(0, k);
  for (Index i = 1; i < X.size; ++i) {
    const auto too_small = limit > add_square(lead, V(0)) * size;
    if (!any(too_small)) {
      break;
    }
    lead = select(too_small, X(i, k), lead);
  }
  if constexpr (is_complex_v<E>) {
    return lead / sqrt(squared_modulus(lead));
  } else {
    return sign_of(lead);
  }
}

} // namespace detail

// Makes the first sizeable entry of each eigenvector real and positive, except
// in the lanes that are reduced.
template <typename E>
C10_HOST_DEVICE void choose_eigenvector_signs(mask_t<E> reduced, Vectors<E> Q) {
  for (Index k = 0; k < Q.count && any(!reduced); ++k) {
    Q.multiply(
        k, select(reduced, E(real_t<E>(1)), conj(detail::leading_phase(Q, k))));
  }
}

// Whether gesdd starts with a QR factorization, which leaves less to rotate.
template <typename E>
BATCHED_INLINE bool starts_with_qr(Index rows, Index cols) {
  return rows > cols &&
      rows >= (is_complex_v<E> ? cols * 17 / 9 : cols * 11 / 6);
}

// With more columns than this, rounding decides LAPACK's signs too often.
template <typename E>
constexpr Index kLapackSignColumns =
    sizeof(typename Precision<E>::T) == sizeof(float) ? 4 : 8;

// LAPACKs differ among themselves on a matrix that is wide, or is neither
// square nor tall enough for QR. In single precision four columns are
// borderline, and count only for the square matrix, which takes lanes in any
// batch.
template <typename E>
BATCHED_INLINE bool has_lapack_signs(Index rows, Index cols) {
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
  for (Index i = 1; i < A.size && any(below == V(0)); ++i) {
    below = larger(abs1(A(i, 0)), below);
  }
  const V sign = transposed ? V(1) : detail::sign_of(real_part(A(0, 0)));
  return select(below > V(0), -sign, sign);
}

// What the signs of a matrix's singular vectors depend on.
template <typename V>
struct SvdSigns {
  // Whether the matrix is the transpose of the caller's wide one.
  bool transposed;
  // The result of first_vector_sign.
  V first;
  // See Note [Reduced matrices]. Each of these masks includes the one before.
  mask_t<V> permuted_diagonal, reduced, as_lapack;
};

// A is not wide.
template <typename E>
BATCHED_INLINE SvdSigns<real_t<E>> svd_signs_of(Vectors<E> A, bool transposed) {
  using V = real_t<E>;
  mask_t<E> permuted_diagonal = is_permuted_diagonal(A);
  // A column of zeros leaves sweeps to take, and here LAPACK takes other ones.
  if (any(permuted_diagonal) && (transposed || A.count > kMostUndivided)) {
    permuted_diagonal = permuted_diagonal & !is_deficient_and_permuted(A);
  }
  mask_t<E> reduced = permuted_diagonal;
  // LAPACK takes other steps on the blocks of a wide matrix. Two columns have
  // its signs in any case.
  if (!transposed && A.count > 2) {
    reduced = reduced | has_small_blocks(A, /*hermitian=*/false);
  }
  const bool is_small = !transposed && has_lapack_signs<E>(A.size, A.count);
  return {
      transposed,
      first_vector_sign(A, transposed),
      permuted_diagonal,
      reduced,
      is_small ? V(1) > V(0) : reduced};
}

// Chooses the signs in A = U diag(s) W^T, where A is not wide. The first
// sizeable entry of each column of W becomes real. In the first column it takes
// the sign `signs.first`, and in the others it is positive.
template <typename E>
C10_HOST_DEVICE void choose_singular_vector_signs(
    const SvdSigns<real_t<E>>& signs,
    Vectors<E> U,
    Vectors<real_t<E>> s,
    Vectors<E> W) {
  using V = real_t<E>;
  const mask_t<E> own = !signs.as_lapack, rounds = !signs.permuted_diagonal;
  const V zero = s(0, 0) * V(64 * Precision<E>::kEps);
  for (Index k = 0; k < W.count; ++k) {
    // Rounding errors decide LAPACK's sign for a value that is zero.
    const mask_t<E> chosen = own | (rounds & (zero > s(k, 0)));
    if (any(chosen)) {
      const V wanted = k == 0 ? signs.first : V(1);
      const E phase =
          select(chosen, detail::leading_phase(W, k) * wanted, E(V(1)));
      W.multiply(k, conj(phase));
      U.multiply(k, phase);
    }
  }
  for (Index k = W.count; k < U.count && any(own); ++k) {
    U.multiply(k, select(own, conj(detail::leading_phase(U, k)), E(V(1))));
  }
}

} // namespace at::native::batched
