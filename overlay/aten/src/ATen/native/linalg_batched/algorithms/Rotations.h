#pragma once

#include <ATen/native/linalg_batched/algorithms/Scaling.h>

// Note [Iterating in lanes]
// Eigenvalues and singular values come from implicit QR sweeps over a diagonal
// d and an off-diagonal e, of a matrix whose largest entry is near kLarge,
// which leaves the most room below it. In each sweep every lane works on its
// own last unreduced block, with its own shift, and gets the identity rotation
// elsewhere. A lane thus goes through the same values whatever its neighbours
// need, and stops changing once it has converged. Only the signs of its zeros
// may differ: nothing depends on those, and the results are cleared of them.

namespace at::native::batched {

template <typename V>
struct Rotation {
  V c, s;

  // Turns (x, z) into (r, 0), with c >= 0 as in LAPACK. Where they are too
  // small to square, z is negligible and nothing turns.
  static BATCHED_INLINE Rotation zeroing(V x, V z, mask_t<V> active) {
    const V square = fmadd(x, x, z * z);
    const auto turns = active & (square > V(Precision<V>::kSmallSquare));
    const V r = sqrt(square), rise = select(V(0) > x, -z, z);
    return {select(turns, abs1(x) / r, V(1)), select(turns, rise / r, V(0))};
  }

  friend BATCHED_INLINE Rotation
  select(mask_t<V> mask, Rotation yes, Rotation no) {
    return {select(mask, yes.c, no.c), select(mask, yes.s, no.s)};
  }

  BATCHED_INLINE Rotation inverse() const {
    return {c, -s};
  }

  BATCHED_INLINE V first(V x, V z) const {
    return fmadd(c, x, s * z);
  }
  BATCHED_INLINE V second(V x, V z) const {
    return fnmadd(s, x, c * z);
  }
  BATCHED_INLINE void apply(V& x, V& z) const {
    const V turned = first(x, z);
    z = second(x, z);
    x = turned;
  }
  BATCHED_INLINE void apply(Complex<V>& x, Complex<V>& z) const {
    apply(x.re, z.re);
    apply(x.im, z.im);
  }

  template <typename E>
  BATCHED_INLINE void apply(Matrix<E> Q, Index p, Index q) const {
    for (Index i = 0; i < Q.rows; ++i) {
      E x = Q(i, p), z = Q(i, q);
      apply(x, z);
      Q(i, p) = x;
      Q(i, q) = z;
    }
  }
};

// A kernel that keeps its vectors in another form overloads this.
template <typename V, typename E>
BATCHED_INLINE void
rotate_columns(Rotation<V> G, Matrix<E> Q, Index p, Index q) {
  G.apply(Q, p, q);
}

// The block that each lane works on: e[first], ..., e[last]. A converged lane
// has none, and first > last.
template <typename V>
struct LastBlock {
  V first{1}, last{0};
  // These are d[last], e[last] and d[last + 1], the last 2x2 of the block.
  V a{0}, b{1}, c{0};
  // One past the largest `last` among the lanes.
  Index end = 0;

  // In the lanes of the mask, makes the block run from `start` to k. `place` is
  // k as a lane value.
  BATCHED_INLINE void
  extend(mask_t<V> mask, V start, V place, Index k, const V* d, const V* e) {
    first = select(mask, start, first);
    last = select(mask, place, last);
    a = select(mask, d[k], a);
    b = select(mask, e[k], b);
    c = select(mask, d[k + 1], c);
    end = any(mask) ? k + 1 : end;
  }

  BATCHED_INLINE mask_t<V> has(V place) const {
    return !((first > place) | (place > last));
  }
};

// Scales a result, and makes it NaN in the lanes that failed. Adding zero
// clears the signs of zeros: see Note [Iterating in lanes].
template <typename E>
BATCHED_INLINE void finish(Matrix<E> A, real_t<E> scale, mask_t<E> failed) {
  using V = real_t<E>;
  const E addend(select(failed, V(Precision<E>::kNaN), V(0)));
  assign(A, [&](Index i, Index j) { return A(i, j) * scale + addend; });
}

} // namespace at::native::batched
