#pragma once

#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// Reflectors are LAPACK's: H = I - tau v v^H, where v[0] = 1 is not stored.

namespace at::native::batched {

// larfg: finds H for which H^H x is beta e1, with beta real. It leaves beta and
// the rest of v in x, and returns tau.
template <typename E>
C10_HOST_DEVICE E make_reflector(E* x, Index n) {
  using V = real_t<E>;
  using P = Precision<E>;
  if (!is_complex_v<E> && n == 1) {
    return E(V(0));
  }
  // The squares of what is to become zero, and of everything.
  const auto squares = [&](V& rest, V& all) {
    rest = add_square(x[0] - E(real_part(x[0])), sum_of_squares(x + 1, n - 1));
    all = add_square(real_part(x[0]), rest);
  };
  V rest, all, scale(1);
  squares(rest, all);
  const auto in_range =
      (rest > V(P::kSmallSquare)) & (V(P::kLargeSquare) > all);
  auto identity = !in_range;
  const E top = x[0];
  if (C10_UNLIKELY(any(!in_range))) {
    identity = abs1(top - E(real_part(top))) == V(0);
    for (Index i = 1; i < n; ++i) {
      identity = identity & (abs1(x[i]) == V(0));
    }
    scale = select(in_range, V(1), scale_for(largest_binade(x, n, V(0))));
    const V factor = V(1) / scale;
    for (Index i = 0; i < n; ++i) {
      x[i] = x[i] * factor;
    }
    V rescaled;
    squares(rest, rescaled);
    all = select(in_range, all, select(identity, V(1), rescaled));
  }

  const V beta = -with_sign_of(sqrt(all), real_part(x[0]));
  const E gap = x[0] - E(beta);
  E reciprocal;
  if constexpr (is_complex_v<E>) {
    reciprocal = conj(gap) / squared_modulus(gap);
  } else {
    reciprocal = V(1) / gap;
  }
  reciprocal = select(identity, E(V(1)), reciprocal);
  for (Index i = 1; i < n; ++i) {
    x[i] = x[i] * reciprocal;
  }
  x[0] = select(identity, top, E(beta * scale));
  return select(identity, E(V(0)), gap / -beta);
}

namespace detail {

// Reflects `Count` vectors, which lie `apart` and have n entries `step` apart.
template <int Count, typename E>
BATCHED_INLINE void
reflect(const E* v, Index n, E tau, E* x, Index step, Index apart) {
  E w[Count];
  if (is_long_sum(n)) {
    BATCHED_UNROLL
    for (int t = 0; t < Count; ++t) {
      w[t] = x[t * apart] + long_dot(v + 1, x + step + t * apart, step, n - 1);
    }
  } else {
    BATCHED_UNROLL
    for (int t = 0; t < Count; ++t) {
      w[t] = x[t * apart];
    }
    for (Index i = 1; i < n; ++i) {
      const E direction = conj(v[i]);
      BATCHED_UNROLL
      for (int t = 0; t < Count; ++t) {
        w[t] = fmadd(direction, x[i * step + t * apart], w[t]);
      }
    }
  }
  BATCHED_UNROLL
  for (int t = 0; t < Count; ++t) {
    w[t] = tau * w[t];
    x[t * apart] = x[t * apart] - w[t];
  }
  for (Index i = 1; i < n; ++i) {
    const E direction = v[i];
    BATCHED_UNROLL
    for (int t = 0; t < Count; ++t) {
      E& entry = x[i * step + t * apart];
      entry = fnmadd(direction, w[t], entry);
    }
  }
}

} // namespace detail

// C := H C
template <typename E>
C10_HOST_DEVICE void reflect_columns(const E* v, E tau, Matrix<E> C) {
  for_each_tile<kTile<E>>(0, C.cols, [&](Index j, auto width) {
    detail::reflect<decltype(width)::value>(
        v, C.rows, tau, C.column(j), 1, C.ld);
  });
}

// C := C H^T
template <typename E>
C10_HOST_DEVICE void reflect_rows(const E* v, E tau, Matrix<E> C) {
  for_each_tile<kTile<E>>(0, C.rows, [&](Index i, auto height) {
    detail::reflect<decltype(height)::value>(
        v, C.cols, tau, C.data + i, C.ld, 1);
  });
}

// Step k of geqrf. Returns its tau.
template <typename E>
BATCHED_INLINE E reduce_column(Matrix<E> A, Index k) {
  const E tau = make_reflector(&A(k, k), A.rows - k);
  reflect_columns(&A(k, k), conj(tau), A.from(k, k + 1));
  return tau;
}

// geqrf: overwrites A with R and min(rows, cols) reflectors.
template <typename E>
C10_HOST_DEVICE void qr_factor(Matrix<E> A, E* tau) {
  for (Index k = 0; k < A.rows && k < A.cols; ++k) {
    tau[k] = reduce_column(A, k);
  }
}

// orgqr: Q := the first columns of the product of `count` reflectors, which lie
// below the diagonal of H. Q may be H.
template <typename E>
C10_HOST_DEVICE void
form_q(Matrix<E> H, const E* tau, Index count, Matrix<E> Q) {
  using V = real_t<E>;
  for (Index k = Q.cols - 1; k >= 0; --k) {
    if (k < count) {
      reflect_columns(&H(k, k), tau[k], Q.from(k, k + 1));
      const E factor = E(V(0)) - tau[k];
      for (Index i = k + 1; i < Q.rows; ++i) {
        Q(i, k) = H(i, k) * factor;
      }
      Q(k, k) = E(V(1)) + factor;
    } else {
      set_identity(Q.from(k, k).top_left(Q.rows - k, 1));
    }
    for (Index i = 0; i < k; ++i) {
      Q(i, k) = E(V(0));
    }
  }
}

// The same for reflectors that leave the first row and column of Q alone.
template <typename E>
BATCHED_INLINE void form_bordered_q(Matrix<E> H, const E* tau, Matrix<E> Q) {
  form_q(H, tau, Q.cols - 1, Q.from(1, 1));
  set_identity(Q.top_left(Q.rows, 1));
  set_identity(Q.top_left(1, Q.cols));
}

// ormqr: C := Q C, or Q^H C.
template <typename E>
C10_HOST_DEVICE void
apply_q(Matrix<E> H, const E* tau, Index count, bool adjoint, Matrix<E> C) {
  for (Index step = 0; step < count; ++step) {
    const Index k = adjoint ? step : count - 1 - step;
    reflect_columns(&H(k, k), adjoint ? conj(tau[k]) : tau[k], C.from(k, 0));
  }
}

} // namespace at::native::batched
