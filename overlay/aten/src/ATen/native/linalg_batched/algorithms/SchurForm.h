#pragma once

#include <ATen/native/linalg_batched/algorithms/Balance.h>
#include <ATen/native/linalg_batched/algorithms/Grading.h>
#include <ATen/native/linalg_batched/algorithms/HeavySteps.h>
#include <ATen/native/linalg_batched/algorithms/Solver.h>

// The Schur decomposition, and the triangular form in which matrix functions
// and matrix equations are solved.

namespace at::native::batched {

// lanv2: turns each 2x2 block of a real Schur form H, and its basis Z. A block
// with real eigenvalues becomes triangular. Any other gets equal entries on its
// diagonal, and entries of opposite signs beside it.
template <typename V>
C10_HOST_DEVICE void standardize_blocks(Matrix<V> H, Matrix<V> Z) {
  const Index n = H.rows;
  for (Index k = 0; k + 1 < n; ++k) {
    const V a = H(k, k), b = H(k, k + 1), c = H(k + 1, k), d = H(k + 1, k + 1);
    if (!any(!(c == V(0)))) {
      continue;
    }
    const BlockValues<V> block(a, b, c, d);
    // A rotation keeps the skew part. It turns the rest, which is the vector
    // (symmetric, half_gap), by twice its own angle.
    const V skew = (b - c) * V(0.5), symmetric = (b + c) * V(0.5),
            half_gap = (a - d) * V(0.5),
            sign = select(V(0) > symmetric, V(-1), V(1));
    const auto length_of = [](V x, V y) {
      const V scale = scale_for(binade(abs1(x) + abs1(y)));
      return sqrt(squared_modulus(Complex<V>(x, y) * (V(1) / scale))) * scale;
    };
    const V radius = length_of(symmetric, half_gap);
    const V x = select(block.are_real, block.z.re, radius + abs1(symmetric)),
            y = select(block.are_real, c, -half_gap * sign);
    const auto turns = !((c == V(0)) | (y == V(0)));
    const V shrink = V(1) / scale_for(binade(abs1(x) + abs1(y))),
            length = sqrt(squared_modulus(Complex<V>(x, y) * shrink));
    const V cosine = select(turns, x * shrink / length, V(1)),
            sine = select(turns, y * shrink / length, V(0));
    const auto turn = [&](V& first, V& second) {
      const V turned = fmadd(second, sine, first * cosine);
      second = fnmadd(first, sine, second * cosine);
      first = turned;
    };
    for (Index j = k + 2; j < n; ++j) {
      turn(H(k, j), H(k + 1, j));
    }
    for (Index i = 0; i < k; ++i) {
      turn(H(i, k), H(i, k + 1));
    }
    for (Index i = 0; i < n; ++i) {
      turn(Z(i, k), Z(i, k + 1));
    }
    // The product of the two entries is known, and gives the smaller one
    // without a subtraction.
    const V large = (radius + abs1(skew)) * sign,
            small = -block.z.im * (block.z.im / large), mean = (a + d) * V(0.5);
    const auto is_lower_large = V(0) > skew * sign;
    const auto put = [&](V& entry, V if_real, V if_complex) {
      entry = select(turns, select(block.are_real, if_real, if_complex), entry);
    };
    put(H(k, k), a + block.offset, mean);
    put(H(k, k + 1), b - c, select(is_lower_large, small, large));
    put(H(k + 1, k), V(0), select(is_lower_large, large, small));
    put(H(k + 1, k + 1), d - block.offset, mean);
  }
}

// A := Z^H A Z, in Schur form. `tau` is scratch for a column.
template <typename E>
BATCHED_OUTLINED void find_schur_form(
    Matrix<E> A,
    Matrix<E> Z,
    E* tau,
    Index sweeps,
    Status<real_t<E>>& status) {
  status.fail(HeavySteps<E>::reduce(A, Z, tau, sweeps), Failure::NoConvergence);
  if constexpr (!is_complex_v<E>) {
    standardize_blocks(A, Z);
  }
}

// gees
template <typename E>
class SchurDecomposition {
  using V = real_t<E>;

 public:
  BATCHED_INLINE SchurDecomposition(Arena<V>& arena, Index n)
      : tau_(arena.template vector<E>(n)),
        origin_(arena.template vector<V>(n)),
        inside_(arena.template vector<V>(n)) {}

  // A := Z^H A Z
  C10_HOST_DEVICE Status<V> operator()(Matrix<E> A, Matrix<E> Z, Index sweeps) {
    Status<V> status;
    const Normalized<V> input = normalize(A, 1, Precision<E>::kLarge);
    status.fail(!input.finite, Failure::NotFinite);
    isolate_values(A, origin_, inside_);
    find_schur_form(A, Z, tau_, sweeps, status);
    restore_rows(origin_, Z);
    finish_result(A, input.scale, status);
    finish_result(Z, V(1), status);
    return status;
  }

 private:
  E* tau_;
  V *origin_, *inside_;
};

// Note [The triangular form]
// A = scale basis G T G^H dual^H, where T is complex and upper triangular, and
// dual^H is the inverse of `basis`. The two differ because A is balanced, so
// that the units of its variables do not matter.
//
// For a real A, the iteration and both bases are real. Only G is complex: it
// has one rotation for each 2x2 block of the real Schur form H. The triangular
// algorithms thus need no blocks, while most of the work stays real.
template <typename E>
struct SchurForm {
  using V = real_t<E>;
  using C = Complex<V>;

  // A is the input, divided by `scale`. If it is complex, H is T.
  Matrix<E> A{}, H, basis, dual;
  Matrix<C> T;
  // It is 0 where an eigenvalue is an entry of the input, and so is exact. It
  // is 1 for the block between those, in which the iteration has rounded.
  V* inside;
  // `noise` bounds the rounding errors of that block's entries.
  V scale = V(1), noise = V(0);

  static constexpr auto kNoiseOfOne = 16 * Precision<E>::kEps;

  BATCHED_INLINE SchurForm(Arena<V>& arena, Index n)
      : H(arena.template matrix<E>(n, n)),
        basis(arena.template matrix<E>(n, n)),
        dual(arena.template matrix<E>(n, n)),
        inside(arena.template vector<V>(n)),
        work_(arena.template matrix<V>(n, 3)),
        tau_(arena.template vector<E>(n)) {
    if constexpr (is_complex_v<E>) {
      T = H;
    } else {
      T = arena.template matrix<C>(n, n);
    }
  }

  // Finds all but G and T. It keeps `input` as A.
  BATCHED_OUTLINED void
  decompose(Matrix<E> input, Index sweeps, Status<V>& status) {
    A = input;
    const Index n = A.rows;
    const Normalized<V> normalized = normalize(A, 1, Precision<E>::kLarge);
    status.fail(!normalized.finite, Failure::NotFinite);
    scale = normalized.scale;
    assign(H, [&](Index i, Index j) { return A(i, j); });
    V *const origin = work_.column(0), *const spare = work_.column(1),
             *const scales = work_.column(2);
    balance(H, origin, scales, inside);
    V* const norms = spare;
    for (Index j = 0; j < n; ++j) {
      norms[j] = detail::norm_inside(H.column(j), 1, inside, n);
    }
    noise = detail::norm_inside(norms, 1, inside, n) * V(kNoiseOfOne);
    mask_t<E> is_permuted = sort_if_graded(norms, origin, scales);
    find_schur_form(H, basis, tau_, sweeps, status);

    auto is_scaled = no_lanes<V>();
    for (Index i = 0; i < n; ++i) {
      is_scaled = is_scaled | !(scales[i] == V(1));
      is_permuted = is_permuted | (inside[i] == V(0));
      spare[i] = origin[i];
    }
    if (any(is_scaled)) {
      assign(dual, [&](Index i, Index j) { return basis(i, j) / scales[i]; });
      assign(basis, [&](Index i, Index j) { return basis(i, j) * scales[i]; });
      if (any(is_permuted)) {
        restore_rows(spare, dual);
      }
    } else {
      dual = basis;
    }
    if (any(is_permuted)) {
      restore_rows(origin, basis);
    }
  }

  // Finds G and T from H.
  BATCHED_OUTLINED void triangularize() {
    if constexpr (!is_complex_v<E>) {
      const Index n = H.rows;
      assign(T, [&](Index i, Index j) { return C(i > j ? V(0) : H(i, j)); });
      for (Index k = 0; k + 1 < n; ++k) {
        const V b = H(k, k + 1), c = H(k + 1, k);
        const auto pair = !(c == V(0));
        cosine(k) = V(1);
        sine(k) = V(0);
        if (!any(pair)) {
          continue;
        }
        // The vector of the first eigenvalue is (cosine, i sine).
        const V of_b = sqrt(abs1(b)), of_c = sqrt(abs1(c)),
                length = sqrt(abs1(b) + abs1(c)), im = of_b * of_c;
        cosine(k) = select(pair, select(V(0) > b, -of_b, of_b) / length, V(1));
        sine(k) = select(pair, of_c / length, V(0));
        turn(&T(k, k + 1) + T.ld, 1, T.ld, n - k - 2, cosine(k), -sine(k));
        turn(T.column(k), T.ld, 1, k, cosine(k), sine(k));
        T(k, k).im = select(pair, im, T(k, k).im);
        T(k, k + 1) = select(pair, C(b + c), T(k, k + 1));
        T(k + 1, k + 1).im = select(pair, -im, V(0));
      }
    }
  }

  // Changes `scale`, and makes up for that in A and T.
  BATCHED_OUTLINED void rescale(V next) {
    const V factor = scale / next;
    if (any(!(factor == V(1)))) {
      assign(A, [&](Index i, Index j) { return A(i, j) * factor; });
      assign(T, [&](Index i, Index j) { return T(i, j) * factor; });
      noise = noise * factor;
      scale = next;
    }
  }

  // Y := G^H Y G', or G Y G'^H to `undo` that. G' belongs to the form `right`.
  BATCHED_OUTLINED void
  turn_sides(Matrix<C> Y, const SchurForm& right, bool undo) const {
    const V sign(undo ? -1 : 1);
    for (Index k = 0; !is_complex_v<E> && k + 1 < Y.rows; ++k) {
      if (any(sine(k) > V(0))) {
        turn(&Y(k, 0), 1, Y.ld, Y.cols, cosine(k), -sine(k) * sign);
      }
    }
    for (Index k = 0; !is_complex_v<E> && k + 1 < Y.cols; ++k) {
      if (const V s = right.sine(k); any(s > V(0))) {
        turn(Y.column(k), Y.ld, 1, Y.rows, right.cosine(k), s * sign);
      }
    }
  }

 private:
  // These take the place of the balancing's scratch memory.
  BATCHED_INLINE V& cosine(Index k) const {
    return work_(k, 0);
  }
  BATCHED_INLINE V& sine(Index k) const {
    return work_(k, 1);
  }

  // Multiplies pairs of entries, which lie `step` apart, by [[c, is], [is, c]].
  static BATCHED_INLINE void
  turn(C* x, Index step, Index apart, Index count, V c, V s) {
    for (; count > 0; --count, x += apart) {
      const C p = x[0], q = x[step];
      x[0] = {fnmadd(q.im, s, p.re * c), fmadd(q.re, s, p.im * c)};
      x[step] = {fnmadd(p.im, s, q.re * c), fmadd(p.re, s, q.im * c)};
    }
  }

  // Where the norms of H's columns differ widely, this puts the large ones
  // first, as Note [Graded matrices] explains. Returns those lanes.
  BATCHED_INLINE mask_t<E> sort_if_graded(V* norms, V* origin, V* scales) {
    const Index n = H.rows;
    V largest(0);
    for (Index k = 0; k < n; ++k) {
      largest = larger(norms[k] * inside[k], largest);
    }
    const mask_t<E> graded = is_graded(n, [&](Index k) {
      return select(inside[k] > V(0), norms[k], largest);
    });
    if (C10_LIKELY(!any(graded))) {
      return graded;
    }
    // The rows before and after the block get keys that hold them in place.
    V beside(Precision<E>::kInf);
    for (Index k = 0; k < n; ++k) {
      const auto moves = graded & (inside[k] > V(0));
      norms[k] = select(moves, norms[k], beside);
      beside = select(moves, V(0), beside);
    }
    sort(norms, n, /*descending=*/true, [&](auto mask, Index p, Index q) {
      if (any(mask)) {
        swap_columns(mask, H, p, q);
        for (Index j = 0; j < n; ++j) {
          swap_entries(mask, H(p, j), H(q, j));
        }
        swap_entries(mask, origin[p], origin[q]);
        swap_entries(mask, scales[p], scales[q]);
      }
    });
    return graded;
  }

  Matrix<V> work_;
  E* tau_;
};

// Scratch memory for carrying matrices to and from a triangular form.
template <typename E>
struct Workspace {
  using V = real_t<E>;
  using C = Complex<V>;

  Matrix<E> product, part;
  Matrix<C> Y;
  C* x;

  BATCHED_INLINE Workspace(Arena<V>& arena, Index n)
      : product(arena.template matrix<E>(n, n)),
        part(arena.template matrix<E>(n, n)),
        Y(arena.template matrix<C>(n, n)),
        x(arena.template vector<C>(n)) {}

  // M := L^H M R
  BATCHED_INLINE void enter(Matrix<E> L, Matrix<E> M, Matrix<E> R) const {
    const Matrix<E> P = product.top_left(M.rows, M.cols);
    HeavySteps<E>::multiply(P, Update::Product, adjoint(L), M);
    HeavySteps<E>::multiply(M, Update::Product, P, R);
  }

  // M := L M R^H
  BATCHED_INLINE void leave(Matrix<E> L, Matrix<E> M, Matrix<E> R) const {
    const Matrix<E> P = product.top_left(M.rows, M.cols);
    HeavySteps<E>::multiply(P, Update::Product, L, M);
    HeavySteps<E>::multiply(M, Update::Product, P, adjoint(R));
  }
};

template <typename E>
BATCHED_INLINE Complex<real_t<E>> as_complex(E x) {
  return Complex<real_t<E>>(x);
}

template <typename E>
BATCHED_INLINE void copy_to_complex(Matrix<E> M, Matrix<Complex<real_t<E>>> Y) {
  assign(Y, [&](Index i, Index j) { return as_complex(M(i, j)); });
}

// A real M takes the real part of Y.
template <typename E>
BATCHED_INLINE void copy_from_complex(
    Matrix<Complex<real_t<E>>> Y,
    Matrix<E> M) {
  assign(M, [&](Index i, Index j) {
    if constexpr (is_complex_v<E>) {
      return Y(i, j);
    } else {
      return Y(i, j).re;
    }
  });
}

} // namespace at::native::batched
