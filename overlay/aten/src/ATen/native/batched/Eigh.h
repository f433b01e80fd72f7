#pragma once

#include <ATen/native/batched/Householder.h>
#include <ATen/native/batched/Rotations.h>

namespace at::native::batched {
namespace detail {

// A := H^H A H, on the lower triangle. v[0] is stored here; w is scratch.
template <typename E>
BATCHED_INLINE void reflect_both_sides(const E* v, E tau, Matrix<E> A, E* w) {
  using V = real_t<E>;
  const int64_t n = A.rows;
  for (int64_t i = 0; i < n; ++i) {
    w[i] = v[i] * real_part(A(i, i));
  }
  E along(V(0));
  for (int64_t j = 0; j < n; ++j) {
    const E vj = v[j];
    E sum = w[j];
    for (int64_t i = j + 1; i < n; ++i) {
      w[i] = fmadd(A(i, j), vj, w[i]);
      sum = fmadd(conj(A(i, j)), v[i], sum);
    }
    w[j] = tau * sum;
    along = fmadd(conj(w[j]), vj, along);
  }
  along = tau * along * V(0.5);
  for (int64_t j = n - 1; j >= 0; --j) {
    w[j] = fnmadd(along, v[j], w[j]);
    const E vj = conj(v[j]), wj = conj(w[j]);
    for (int64_t i = j; i < n; ++i) {
      A(i, j) = fnmadd(w[i], vj, fnmadd(v[i], wj, A(i, j)));
    }
  }
}

// One implicit QR step with Wilkinson's shift: see Note [Iterating in lanes].
template <typename E, typename V>
BATCHED_INLINE void
tridiagonal_sweep(const Block<V>& block, V* d, V* e, Matrix<E> Q) {
  const V shift = block.c -
      block.b * block.b / away_from_zero((block.a - block.c) * V(0.5), block.b);

  // The entry above the bulge, and the bulge.
  V x(0), z(0), place(0);
  for (int64_t k = 0; k < block.end; ++k, place = place + V(1)) {
    const auto starts = place == block.first;
    const auto G = Rotation<V>::zeroing(
        select(starts, d[k] - shift, x),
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
    G.apply(Q, k, k + 1);
  }
}

// Cyclic Jacobi on a tridiagonal matrix of N rows, in registers. Returns the
// lanes that did not converge.
template <int N, typename E, typename V>
BATCHED_INLINE mask_t<V> jacobi(V* d, const V* e, Matrix<E> Q) {
  V a[N][N];
  BATCHED_UNROLL
  for (int i = 0; i < N; ++i) {
    BATCHED_UNROLL
    for (int j = i + 1; j < N; ++j) {
      a[i][j] = j == i + 1 ? e[i] : V(0);
    }
  }
  const auto at = [&](int i, int j) -> V& { return i < j ? a[i][j] : a[j][i]; };
  for (int64_t sweeps = 0;; ++sweeps) {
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
        G.apply(Q, p, q);
      }
    }
    if (!any(turned) || sweeps == kMaxSweeps) {
      return turned;
    }
  }
}

// Up to 4 rows Jacobi takes 10 to 45% less time than QR, and from 6 up to 30%
// more (random real matrices, AVX-512).
template <typename E, typename V>
BATCHED_INLINE mask_t<V> diagonalize(V* d, V* e, int64_t n, Matrix<E> Q) {
  switch (n) {
    case 2:
      return jacobi<2>(d, e, Q);
    case 3:
      return jacobi<3>(d, e, Q);
    case 4:
      return jacobi<4>(d, e, Q);
    default:
      return iterate(d, e, n, [&](const Block<V>& block) {
        tridiagonal_sweep(block, d, e, Q);
      });
  }
}

} // namespace detail

// heevd: the rising eigenvalues d of the Hermitian matrix whose lower triangle
// A holds and, unless Q has no rows, its eigenvectors. Destroys A. `work` has
// 3n entries. Returns the lanes that failed, whose results are NaN.
template <typename E>
C10_HOST_DEVICE mask_t<E>
eigh(Matrix<E> A, real_t<E>* d, Matrix<E> Q, E* work) {
  using V = real_t<E>;
  const int64_t n = A.rows;
  E *const tau = work, *const w = work + n;
  V* const e = reinterpret_cast<V*>(work + 2 * n);
  for (int64_t k = 0; is_complex_v<E> && k < n; ++k) {
    A(k, k) = E(real_part(A(k, k)));
  }
  const Normalized<V> input = normalize(A, /*lower_triangle=*/true);
  for (int64_t k = 0; k + 1 < n; ++k) {
    E* const v = &A(k + 1, k);
    tau[k] = make_reflector(v, n - k - 1);
    e[k] = real_part(v[0]);
    if (k + 2 < n) { // The last reflector is only a phase.
      v[0] = E(V(1));
      detail::reflect_both_sides(v, tau[k], A.from(k + 1, k + 1), w);
    }
  }
  for (int64_t k = 0; k < n; ++k) {
    d[k] = real_part(A(k, k));
  }
  if (Q.rows > 0) {
    form_bordered_q(A.from(1, 0), tau, Q);
  }

  const mask_t<E> stuck = detail::diagonalize(d, e, n, Q);
  sort(d, n, /*descending=*/false, [&](auto mask, int64_t p, int64_t q) {
    swap_columns(mask, Q, p, q);
  });
  const auto failed = stuck | !input.finite;
  finish(Matrix<V>{d, n, 1, n}, input.scale, failed);
  finish(Q, V(1), failed);
  return failed;
}

} // namespace at::native::batched
