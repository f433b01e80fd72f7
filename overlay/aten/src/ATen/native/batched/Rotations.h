#pragma once

#include <ATen/native/batched/Scaling.h>

// Note [Iterating in lanes]
// Eigenvalues and singular values come from implicit QR sweeps over a diagonal
// d and an off-diagonal e, of a matrix whose largest entry is near 1. In each
// sweep every lane works on its own last unreduced block, with its own shift,
// and gets the identity rotation elsewhere. A lane thus goes through the same
// values whatever its neighbours need, and stops changing once it has
// converged. Only the signs of its zeros may differ: nothing depends on those,
// and the results are cleared of them.

namespace at::native::batched {

// LAPACK's limit, for each value that is sought.
constexpr int64_t kMaxSweeps = 30;

template <typename V>
struct Rotation {
  V c, s;

  // Turns (x, z) into (r, 0). Where they are too small to square, z is
  // negligible and nothing turns.
  static BATCHED_INLINE Rotation zeroing(V x, V z, mask_t<V> active) {
    const V square = fmadd(x, x, z * z);
    const auto turns = active & (square > V(Precision<V>::kSmallSquare));
    const V r = sqrt(square);
    return {select(turns, x / r, V(1)), select(turns, z / r, V(0))};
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
  BATCHED_INLINE void apply(Matrix<E> Q, int64_t p, int64_t q) const {
    for (int64_t i = 0; i < Q.rows; ++i) {
      E x = Q(i, p), z = Q(i, q);
      apply(x, z);
      Q(i, p) = x;
      Q(i, q) = z;
    }
  }
};

// For [[h, b], [b, -h]]: the x of largest size for which (x, b) is an
// eigenvector.
template <typename V>
BATCHED_INLINE V away_from_zero(V h, V b) {
  const V root = sqrt(fmadd(h, h, b * b));
  return h + select(V(0) > h, -root, root);
}

template <typename V>
BATCHED_INLINE mask_t<V> matters(V off_diagonal, V before, V after) {
  const V eps(Precision<V>::kEps);
  return abs1(off_diagonal) > eps * larger(abs1(before) + abs1(after), eps);
}

// The last unreduced block of each lane: e[first], ..., e[last]. A converged
// lane has none, and first > last.
template <typename V>
struct Block {
  V first{1}, last{0};
  // Its last 2x2: d[last], e[last] and d[last + 1].
  V a{0}, b{1}, c{0};
  // One past the largest `last` among the lanes.
  int64_t end = 0;

  // Also sets the negligible among the first `count` entries of e to zero.
  BATCHED_INLINE Block(const V* d, V* e, int64_t count) {
    V place(0), start(0);
    for (int64_t k = 0; k < count; ++k, place = place + V(1)) {
      const auto coupled = matters(e[k], d[k], d[k + 1]);
      e[k] = select(coupled, e[k], V(0));
      first = select(coupled, start, first);
      last = select(coupled, place, last);
      start = select(coupled, start, place + V(1));
      a = select(coupled, d[k], a);
      b = select(coupled, e[k], b);
      c = select(coupled, d[k + 1], c);
      end = any(coupled) ? k + 1 : end;
    }
  }

  BATCHED_INLINE mask_t<V> has(V place) const {
    return !((first > place) | (place > last));
  }
};

// Calls sweep(block) until e is zero. Returns the lanes in which it is not.
template <typename V, typename Sweep>
BATCHED_INLINE mask_t<V> iterate(V* d, V* e, int64_t n, const Sweep& sweep) {
  int64_t count = n - 1;
  for (int64_t sweeps = 0;; ++sweeps) {
    const Block<V> block(d, e, count);
    count = block.end;
    if (count == 0 || sweeps == kMaxSweeps * n) {
      return !(block.first > block.last);
    }
    sweep(block);
  }
}

// Sorts n values by Batcher's odd-even merges, and calls exchange(mask, p, q)
// for each exchange.
template <typename V, typename Exchange>
BATCHED_INLINE void
sort(V* values, int64_t n, bool descending, const Exchange& exchange) {
  for (int64_t run = 1; run < n; run *= 2) {
    for (int64_t gap = run; gap > 0; gap /= 2) {
      for (int64_t start = gap == run ? 0 : gap; start + gap < n;
           start += 2 * gap) {
        if ((start ^ (start + gap)) >= 2 * run) {
          continue; // They are in different pairs of runs.
        }
        for (int64_t p = start, q = p + gap; p < start + gap && q < n;
             ++p, ++q) {
          const auto wrong =
              descending ? values[q] > values[p] : values[p] > values[q];
          swap_columns(wrong, Matrix<V>{values, 1, n, 1}, p, q);
          exchange(wrong, p, q);
        }
      }
    }
  }
}

// Scales a result, and makes it NaN in the lanes that failed. Adding zero
// clears the signs of zeros: see Note [Iterating in lanes].
template <typename E>
BATCHED_INLINE void finish(Matrix<E> A, real_t<E> scale, mask_t<E> failed) {
  using V = real_t<E>;
  const E addend(select(failed, V(Precision<E>::kNaN), V(0)));
  assign(A, [&](int64_t i, int64_t j) { return A(i, j) * scale + addend; });
}

} // namespace at::native::batched
