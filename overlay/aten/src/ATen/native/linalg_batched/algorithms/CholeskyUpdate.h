#pragma once

#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// Changes of rank one to a Cholesky factor. Only the lower triangle is touched.

namespace at::native::batched {
namespace detail {

// The power of two by which a and b can be divided, and then squared safely.
template <typename E>
BATCHED_INLINE real_t<E> common_scale(E a, E b) {
  const E both[] = {a, b};
  return scale_for(largest_binade(both, 2, real_t<E>(0)));
}

} // namespace detail

// Turns each column so that its diagonal entry is real and not negative. That
// leaves L L^H as it is. A factor that comes from QR needs it.
template <typename E>
C10_HOST_DEVICE void make_diagonal_positive(Matrix<E> L) {
  using V = real_t<E>;
  for (Index j = 0; j < L.cols; ++j) {
    const E top = L(j, j);
    const auto turns = !(abs1(top - E(abs1(real_part(top)))) == V(0));
    if (any(turns)) {
      const E near_one = top / detail::common_scale(top, top);
      const E phase = conj(near_one) / sqrt(add_square(near_one, V(0)));
      for (Index i = j; i < L.rows; ++i) {
        L(i, j) = select(turns, L(i, j) * phase, L(i, j));
      }
      L(j, j) = select(turns, E(real_part(L(j, j))), top);
    }
  }
}

// L L^H := L L^H + v v^H, by plane rotations that take v to zero.
template <typename E>
C10_HOST_DEVICE void add_to_factor(Matrix<E> L, E* v) {
  using V = real_t<E>;
  for (Index j = 0; j < L.cols; ++j) {
    const V scale = detail::common_scale(L(j, j), v[j]), shrink = V(1) / scale;
    const V a = real_part(L(j, j)) * shrink;
    const E b = v[j] * shrink;
    const V root = sqrt(add_square(b, a * a));
    const auto idle = root == V(0);
    const V c = select(idle, V(1), a / root);
    const E s = select(idle, E(V(0)), b / root);
    L(j, j) = E(root * scale);
    for (Index i = j + 1; i < L.rows; ++i) {
      const E l = L(i, j);
      L(i, j) = fmadd(conj(s), v[i], l * c);
      v[i] = fnmadd(s, l, v[i] * c);
    }
  }
}

// L L^H := L L^H - v v^H, by hyperbolic rotations. They are stable only in this
// form, where v is changed by the new column of L. Returns the lanes in which
// the difference is not positive definite.
template <typename E>
C10_HOST_DEVICE mask_t<E> subtract_from_factor(Matrix<E> L, E* v) {
  using V = real_t<E>;
  mask_t<E> failed = V(0) > V(1);
  for (Index j = 0; j < L.cols; ++j) {
    const V scale = detail::common_scale(L(j, j), v[j]), shrink = V(1) / scale;
    const V a = real_part(L(j, j)) * shrink;
    const E b = v[j] * shrink;
    const V size = is_complex_v<E> ? sqrt(add_square(b, V(0))) : abs1(b);
    failed = failed | !(a > size);
    const V root = sqrt((a - size) * (a + size));
    const V c = root / a, stretch = a / root;
    const E s = b / a;
    L(j, j) = E(root * scale);
    for (Index i = j + 1; i < L.rows; ++i) {
      const E l = fnmadd(conj(s), v[i], L(i, j)) * stretch;
      L(i, j) = l;
      v[i] = fnmadd(s, l, v[i] * c);
    }
  }
  return failed;
}

} // namespace at::native::batched
