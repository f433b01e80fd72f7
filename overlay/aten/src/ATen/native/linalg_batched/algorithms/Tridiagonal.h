#pragma once

#include <ATen/native/linalg_batched/algorithms/Reduced.h>
#include <ATen/native/linalg_batched/algorithms/Rotations.h>
#include <ATen/native/linalg_batched/algorithms/Sort.h>

// The eigenvalues of a real symmetric tridiagonal matrix, with diagonal d and
// off-diagonal e. See Note [Iterating in lanes].

namespace at::native::batched {

namespace detail {

// There are two values of x for which (x, b) is an eigenvector of [[h, b], [b,
// -h]]. This returns the one that is larger in size.
template <typename V>
BATCHED_INLINE V away_from_zero(V h, V b) {
  const V root = sqrt(fmadd(h, h, b * b));
  return h + select(V(0) > h, -root, root);
}

// Whether an off-diagonal entry is too large to be dropped. It is compared with
// the geometric mean of its two diagonal neighbours, so that a small eigenvalue
// beside a large one keeps its digits.
template <typename V>
BATCHED_INLINE mask_t<V> matters(V off_diagonal, V before, V after) {
  using P = Precision<V>;
  return off_diagonal * off_diagonal >
      larger(V(4 * P::kEps * P::kEps) * abs1(before * after),
             V(P::kSmall * P::kSmall));
}

// Finds the last unreduced block. On the way it sets the negligible entries
// among the first `count` of e to zero.
template <typename V>
BATCHED_INLINE LastBlock<V> last_block(const V* d, V* e, Index count) {
  LastBlock<V> block;
  V place(0), start(0);
  for (Index k = 0; k < count; ++k, place = place + V(1)) {
    const auto coupled = matters(e[k], d[k], d[k + 1]);
    e[k] = select(coupled, e[k], V(0));
    block.extend(coupled, start, place, k, d, e);
    start = select(coupled, start, place + V(1));
  }
  return block;
}

// One implicit QR step with Wilkinson's shift.
template <typename Basis, typename V>
BATCHED_INLINE void
tridiagonal_sweep(const LastBlock<V>& block, V* d, V* e, Basis Q) {
  // The shift is block.c - offset. Rounding that difference would lose the
  // offset among nearly equal eigenvalues, and the sweeps would stall.
  const V offset =
      block.b * block.b / away_from_zero((block.a - block.c) * V(0.5), block.b);

  // The entry above the bulge, and the bulge.
  V x(0), z(0), place(0);
  for (Index k = 0; k < block.end; ++k, place = place + V(1)) {
    const auto starts = place == block.first;
    const auto G = Rotation<V>::zeroing(
        select(starts, (d[k] - block.c) + offset, x),
        select(starts, e[k], z),
        block.has(place));
    if (k > 0) {
      e[k - 1] = G.first(x, z);
    }
    const V t = fmadd(d[k + 1] - d[k], G.s, G.c * (e[k] + e[k]));
    const V moved = G.s * t;
    d[k] = d[k] + moved;
    d[k + 1] = d[k + 1] - moved;
    x = e[k] = fmadd(G.c, t, -e[k]);
    if (k + 1 < block.end) {
      z = G.s * e[k + 1];
      e[k + 1] = G.c * e[k + 1];
    }
    rotate_columns(G, Q, k, k + 1);
  }
}

// Diagonalizes the block of the rows k and k + 1 in the lanes of the mask, with
// the order and the signs of LAPACK's laev2.
template <typename Basis, typename V>
BATCHED_INLINE void solve_pair(mask_t<V> mask, V* d, V* e, Index k, Basis Q) {
  const V a = d[k], b = e[k], c = d[k + 1];
  e[k] = select(mask, V(0), b);
  // LAPACK's tolerance is half of ours.
  const auto turns = mask & matters(b + b, a, c);
  if (!any(turns)) {
    return;
  }
  const V sum = away_from_zero((a - c) * V(0.5), b);
  const V moved = select(turns, b * b / sum, V(0));
  // The value that is larger in size comes first.
  const auto rises = c > a, negative = V(0) > a + c;
  const auto swaps = turns & (rises | negative) & !(rises & negative);
  d[k] = select(swaps, c - moved, a + moved);
  d[k + 1] = select(swaps, a + moved, c - moved);
  const auto G = Rotation<V>::zeroing(sum, b, turns);
  const V sign = select(turns & !((a == c) & (b > V(0))), V(-1), V(1));
  rotate_columns(
      Rotation<V>{
          select(swaps, G.s, G.c) * sign, select(swaps, -G.c, G.s) * sign},
      Q,
      k,
      k + 1);
}

// Cyclic Jacobi on a tridiagonal matrix of N rows, in registers. Returns the
// lanes that did not converge.
template <int N, typename Basis, typename V>
BATCHED_INLINE mask_t<V> jacobi(V* d, const V* e, Basis Q, Index most_sweeps) {
  V a[N][N];
  BATCHED_UNROLL
  for (int i = 0; i < N; ++i) {
    BATCHED_UNROLL
    for (int j = i + 1; j < N; ++j) {
      a[i][j] = j == i + 1 ? e[i] : V(0);
    }
  }
  const auto at = [&](int i, int j) -> V& { return i < j ? a[i][j] : a[j][i]; };
  for (Index sweeps = 0;; ++sweeps) {
    auto turned = V(0) > V(0);
    BATCHED_UNROLL
    for (int p = 0; p < N; ++p) {
      BATCHED_UNROLL
      for (int q = p + 1; q < N; ++q) {
        const auto turns = matters(a[p][q], d[p], d[q]);
        const V b = a[p][q];
        a[p][q] = V(0);
        if (!any(turns)) {
          continue;
        }
        turned = turned | turns;
        const V sum = away_from_zero((d[p] - d[q]) * V(0.5), b);
        const auto G = Rotation<V>::zeroing(sum, b, turns);
        const V moved = select(turns, b * b / sum, V(0));
        d[p] = d[p] + moved;
        d[q] = d[q] - moved;
        BATCHED_UNROLL
        for (int r = 0; r < N; ++r) {
          if (r != p && r != q) {
            G.apply(at(r, p), at(r, q));
          }
        }
        rotate_columns(G, Q, p, q);
      }
    }
    if (!any(turned) || sweeps == most_sweeps) {
      return turned;
    }
  }
}

// Leaves the eigenvalues in d, in no order, and applies every rotation to the
// columns of Q too. Returns the lanes that did not converge.
template <typename Basis, typename V>
BATCHED_INLINE mask_t<V>
diagonalize(V* d, V* e, Index n, Basis Q, Index sweeps_for_each_value) {
  // Up to 4 rows Jacobi takes 10 to 45% less time than QR, and from 6 up to 30%
  // more (random real matrices, AVX-512).
  switch (n) {
    case 3:
      return jacobi<3>(d, e, Q, sweeps_for_each_value);
    case 4:
      return jacobi<4>(d, e, Q, sweeps_for_each_value);
    default:
      break;
  }
  Index count = n - 1;
  for (Index sweeps = 0;; ++sweeps) {
    const LastBlock<V> block = last_block(d, e, count);
    count = block.end;
    if (count == 0 || sweeps == sweeps_for_each_value * n) {
      return !(block.first > block.last);
    }
    tridiagonal_sweep(block, d, e, Q);
  }
}

} // namespace detail

// steqr: leaves the eigenvalues in d, in rising order. It applies every
// rotation to the columns of Q too, and calls exchange(mask, p, q) where two
// values change places. `reduced` holds the lanes of Note [Reduced matrices].
// Returns the lanes that did not converge.
template <typename Basis, typename V, typename Exchange>
BATCHED_INLINE mask_t<V> solve_tridiagonal(
    V* d,
    V* e,
    Index n,
    mask_t<V> reduced,
    Basis Q,
    Index sweeps_for_each_value,
    const Exchange& exchange) {
  if (any(reduced)) {
    for (Index k = 0; k + 1 < n; ++k) {
      const mask_t<V> pair = reduced & is_nonzero(e[k]);
      detail::solve_pair(pair, d, e, k, Q);
      // Where LAPACK divides a matrix, it sorts each block first.
      const mask_t<V> falls = pair & (d[k] > d[k + 1]);
      if (n > kMostUndivided && any(falls)) {
        swap_entries(falls, d[k], d[k + 1]);
        exchange(falls, k, k + 1);
      }
    }
  }
  mask_t<V> stuck = V(0) > V(0);
  if (any(!reduced)) {
    stuck = detail::diagonalize(d, e, n, Q, sweeps_for_each_value);
  }
  // Two values have only one way to be sorted.
  if (n > 2 && any(reduced)) {
    sort_by_selection(
        reduced, d, n, /*descending=*/false, /*from_end=*/false, exchange);
  }
  sort(d, n, /*descending=*/false, exchange);
  return stuck;
}

} // namespace at::native::batched
