#pragma once

#include <ATen/native/linalg_batched/algorithms/Multiply.h>
#include <ATen/native/linalg_batched/algorithms/Precision.h>

// Note [Gradients at ties]
// The gradients of eigh and svd divide by the gaps between values. Each
// numerator says how the loss changes as two vectors turn in their plane. A
// loss that ignores the basis of a repeated value has zero there, and the term
// is then dropped.
//
// So a term is dropped if its gap is zero, or if the gap and the numerator are
// both within rounding of zero. Any other term is divided as it is.

namespace at::native::batched {

// These count units of finfo.eps. The first is relative to the largest value,
// and the second to the sum of the sizes of what the numerator was made from.
constexpr double kTiedGap = 32, kTiedNumerator = 2;

namespace detail {

template <typename E>
BATCHED_INLINE E
divide_by_gap(E numerator, real_t<E> size, real_t<E> gap, real_t<E> largest) {
  using V = real_t<E>;
  constexpr double kUlp = 2 * Precision<E>::kEps;
  const auto is_tie = (gap == V(0)) |
      ((largest * V(kTiedGap * kUlp) > abs1(gap)) &
       (size * V(kTiedNumerator * kUlp) > abs1(numerator)));
  // A numerator that is not finite still shows.
  return select(is_tie, numerator * V(0), numerator / gap);
}

// sizes[j] += the 1-norm of column j.
template <typename E>
BATCHED_INLINE void add_column_sizes(Matrix<E> M, real_t<E>* sizes) {
  for (int64_t j = 0; j < M.cols; ++j) {
    real_t<E> sum = sizes[j];
    for (int64_t i = 0; i < M.rows; ++i) {
      sum = sum + abs1(M(i, j));
    }
    sizes[j] = sum;
  }
}

// Whether the loss may depend on the phase of a vector, for which the formulas
// raise. They allow a little more.
template <typename E>
BATCHED_INLINE mask_t<E> shows_phase(E x) {
  using V = real_t<E>;
  return (!(V(0.004) > abs1(x - E(real_part(x))))) &
      (V(is_complex_v<E>) > V(0));
}

} // namespace detail

// gV := gA = V (diag(gL) + skew(V^H gV) / gaps) V^H. gL may be null, and
// `has_gV` says whether gV holds a gradient. M and T are square, and `sizes` is
// a column. Returns the lanes whose loss may depend on a phase.
template <typename E>
BATCHED_INLINE mask_t<E> eigh_gradient(
    const real_t<E>* L,
    Matrix<E> V,
    const real_t<E>* gL,
    Matrix<E> gV,
    bool has_gV,
    Matrix<E> M,
    Matrix<E> T,
    real_t<E>* sizes) {
  using R = real_t<E>;
  const int64_t n = V.rows;
  auto doubtful = R(0) > R(0);
  if (has_gV) {
    update(M, Update::Product, adjoint(V), gV);
    for (int64_t j = 0; j < n; ++j) {
      sizes[j] = R(0);
    }
    detail::add_column_sizes(M, sizes);
    const R largest = larger(abs1(L[0]), abs1(L[n - 1]));
    for (int64_t j = 0; j < n; ++j) {
      doubtful = doubtful | detail::shows_phase(M(j, j));
      M(j, j) = E(gL ? gL[j] : R(0));
      for (int64_t i = 0; i < j; ++i) {
        M(i, j) = detail::divide_by_gap(
                      M(i, j) - conj(M(j, i)),
                      sizes[i] + sizes[j],
                      L[j] - L[i],
                      largest) *
            R(0.5);
        M(j, i) = conj(M(i, j));
      }
    }
    update(T, Update::Product, V, M);
  } else {
    assign(T, [&](int64_t i, int64_t j) { return V(i, j) * gL[j]; });
  }
  update(gV, Update::Product, T, adjoint(V));
  return doubtful;
}

// The arguments of svd_gradient, where A = U diag(S) Vh is not wide.
template <typename E>
struct SvdGradient {
  Matrix<E> U, Vh, gU, gVh;
  const real_t<E>*S, *gS;
  // Scratch memory: two square matrices, one like U, and a column.
  Matrix<E> J, K, T;
  real_t<E>* sizes;
};

// U := gA. With J = U^H gU and K = Vh gVh^H, the part of gA within the span of
// U is U W Vh, where 2 W = skew(J + K) / gaps + skew(J - K) / sums of the
// values. gS may be null, and gU and gVh may have no rows. Returns the lanes
// whose loss may depend on a phase.
template <typename E>
BATCHED_INLINE mask_t<E> svd_gradient(const SvdGradient<E>& arguments) {
  using R = real_t<E>;
  const auto [U, Vh, gU, gVh, S, gS, J, K, T, sizes] = arguments;
  const int64_t n = Vh.rows;
  const bool has_gU = gU.rows > 0, has_gV = gVh.rows > 0;
  const bool is_tall = has_gU && U.rows > n;
  const E zero = E(R(0));
  auto doubtful = R(0) > R(0);
  for (int64_t j = 0; j < n; ++j) {
    sizes[j] = R(0);
    for (int64_t i = 0; !has_gU && !has_gV && i < U.rows; ++i) {
      T(i, j) = U(i, j) * gS[j];
    }
  }
  if (has_gU) {
    update(J, Update::Product, adjoint(U), gU);
    detail::add_column_sizes(gU, sizes);
  }
  if (has_gV) {
    update(K, Update::Product, Vh, adjoint(gVh));
    detail::add_column_sizes(K, sizes);
  }
  if (is_tall) {
    // What gU has outside the span of U is divided by the values themselves.
    update(gU, Update::Subtract, U, J);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < U.rows; ++i) {
        T(i, j) = detail::divide_by_gap(gU(i, j), sizes[j], S[j], S[0]);
      }
    }
  }
  for (int64_t j = 0; (has_gU || has_gV) && j < n; ++j) {
    for (int64_t i = 0; i <= j; ++i) {
      const E left = has_gU ? J(i, j) - conj(J(j, i)) : zero,
              right = has_gV ? K(i, j) - conj(K(j, i)) : zero;
      const R size = sizes[i] + sizes[j];
      if (i == j) {
        doubtful = doubtful | detail::shows_phase(left + right);
        J(j, j) = E(gS ? gS[j] : R(0));
        if (is_complex_v<E> && has_gU && has_gV) {
          J(j, j) =
              J(j, j) + detail::divide_by_gap(left, size, S[j] + S[j], S[0]);
        }
        continue;
      }
      const E even =
                  detail::divide_by_gap(left + right, size, S[j] - S[i], S[0]),
              odd =
                  detail::divide_by_gap(left - right, size, S[j] + S[i], S[0]);
      J(i, j) = (even + odd) * R(0.5);
      J(j, i) = conj(even - odd) * R(0.5);
    }
  }
  if (has_gU || has_gV) {
    update(T, is_tall ? Update::Add : Update::Product, U, J);
  }
  update(U, Update::Product, T, Vh);
  return doubtful;
}

} // namespace at::native::batched
