#pragma once

#include <ATen/native/linalg_batched/algorithms/Cancellation.h>
#include <ATen/native/linalg_batched/algorithms/Householder.h>

// The QR iteration for a general matrix, with LAPACK's shifts and its test for
// deflation, so that the eigenvalues mostly come out in its order. Each lane
// works on its own last unreduced block: see Note [Iterating in lanes].

namespace at::native::batched {

// gehrd: A := Z^H A Z, with zeros below the subdiagonal. Z is formed unless it
// has no rows. `tau` is scratch for a column.
template <typename E>
C10_HOST_DEVICE void reduce_to_hessenberg(Matrix<E> A, Matrix<E> Z, E* tau) {
  const Index n = A.rows;
  for (Index k = 0; k + 1 < n; ++k) {
    E* const v = &A(k + 1, k);
    tau[k] = make_reflector(v, n - k - 1);
    reflect_columns(v, conj(tau[k]), A.from(k + 1, k + 1));
    // A H is A conj(H)^T.
    const Matrix<E> direction{v, n - k - 1, 1, n};
    conjugate(direction);
    reflect_rows(v, tau[k], A.from(0, k + 1));
    conjugate(direction);
  }
  if (Z.rows > 0) {
    form_bordered_q(A.from(1, 0), tau, Z);
  }
  for (Index k = 0; k + 2 < n; ++k) {
    for (Index i = k + 2; i < n; ++i) {
      A(i, k) = E(real_t<E>(0));
    }
  }
}

// The root whose real part is not negative. |z| can be squared safely.
template <typename V>
BATCHED_INLINE Complex<V> square_root(Complex<V> z) {
  const V big = sqrt((sqrt(squared_modulus(z)) + abs1(z.re)) * V(0.5));
  const V small = select(big > V(0), z.im / (big + big), V(0));
  return select(
      V(0) > z.re,
      Complex<V>(abs1(small), with_sign_of(big, z.im)),
      Complex<V>(big, small));
}

// The eigenvalues of the real block [[a, b], [c, d]].
template <typename V>
struct BlockValues {
  mask_t<V> are_real;
  // The first is d + z, and its vector is (z, c).
  Complex<V> z;
  // If they are real, they are also a + offset and d - offset.
  V offset;

  BATCHED_INLINE BlockValues(V a, V b, V c, V d) {
    const V scale =
                scale_for(binade(abs1(a - d) + sqrt(abs1(b)) * sqrt(abs1(c)))),
            factor = V(1) / scale;
    const V half_gap = (a - d) * (factor * V(0.5));
    const V product =
        select(b == V(0), b, rounded_product(b * factor, c * factor));
    const V square = rounded_product(half_gap, half_gap) + product;
    const V root = sqrt(abs1(square));
    const V sum = half_gap + select(V(0) > half_gap, -root, root);
    are_real = !(V(0) > square);
    z = select(are_real, Complex<V>(sum), Complex<V>(half_gap, root)) * scale;
    offset = select(sum == V(0), sum, product / sum * scale);
  }
};

namespace detail {

template <typename E>
struct TwoByTwo {
  E a, b, c, d;

  BATCHED_INLINE void take(mask_t<E> mask, Matrix<E> H, Index k) {
    a = select(mask, H(k, k), a);
    b = select(mask, H(k, k + 1), b);
    c = select(mask, H(k + 1, k), c);
    d = select(mask, H(k + 1, k + 1), d);
  }
};

// Ahues and Tisseur's test of H(k + 1, k), which keeps small eigenvalues right.
// An entry up to `tiny` always passes. The gap between the two diagonal entries
// counts as at least `least_gap` times the last.
template <typename E>
BATCHED_INLINE mask_t<E>
is_negligible(Matrix<E> H, Index k, real_t<E> tiny, real_t<E> least_gap) {
  using V = real_t<E>;
  const V ulp(2 * Precision<E>::kEps);
  const V below = abs1(H(k + 1, k)), last = abs1(H(k + 1, k + 1));
  V size = abs1(H(k, k)) + last;
  if (C10_UNLIKELY(any(size == V(0)))) {
    const V neighbours = (k > 0 ? abs1(H(k, k - 1)) : V(0)) +
        (k + 2 < H.rows ? abs1(H(k + 2, k + 1)) : V(0));
    size = select(size == V(0), neighbours, size);
  }
  const auto is_tiny = !(below > tiny), is_small = !(below > ulp * size);
  if (!any(is_small & !is_tiny)) {
    return is_tiny;
  }
  const V above = abs1(H(k, k + 1)),
          gap = larger(abs1(H(k, k) - H(k + 1, k + 1)), least_gap * last);
  const V scale = V(1) / (larger(below, above) + larger(last, gap));
  return is_tiny |
      (is_small &
       !(below * (above * scale) > larger(ulp * last * (gap * scale), tiny)));
}

// The largest entry on the diagonal or just below it.
template <typename E>
BATCHED_INLINE real_t<E> largest_in_band(Matrix<E> H) {
  real_t<E> largest = abs1(H(0, 0));
  for (Index k = 1; k < H.rows; ++k) {
    largest = larger(larger(abs1(H(k, k)), abs1(H(k, k - 1))), largest);
  }
  return largest;
}

// The shifts, which are re + i im and its conjugate if H is real.
template <typename V>
BATCHED_INLINE Complex<V> shift_of(TwoByTwo<V> h) {
  const V scale =
              scale_for(binade(abs1(h.a) + abs1(h.b) + abs1(h.c) + abs1(h.d))),
          factor = V(1) / scale;
  const V half_gap = (h.a - h.d) * (factor * V(0.5));
  const V square = fmadd(half_gap, half_gap, (h.b * factor) * (h.c * factor));
  const V root = sqrt(abs1(square)) * scale, mean = (h.a + h.d) * V(0.5);
  // Of two real eigenvalues, the one nearer to the last entry serves twice.
  return select(
      square > V(0),
      Complex<V>(mean + select(half_gap > V(0), -root, root)),
      Complex<V>(mean, root));
}

template <typename V>
BATCHED_INLINE Complex<V> shift_of(TwoByTwo<Complex<V>> h) {
  using E = Complex<V>;
  const V scale = scale_for(
              binade(abs1(h.a - h.d) + sqrt(abs1(h.b)) * sqrt(abs1(h.c)))),
          factor = V(1) / scale;
  const E half_gap = (h.a - h.d) * (factor * V(0.5)),
          product = (h.b * factor) * (h.c * factor);
  const E root = square_root(half_gap * half_gap + product);
  const E sum = select(
      V(0) > (conj(half_gap) * root).re, half_gap - root, half_gap + root);
  const E offset = Divisor<E>(sum).divide(product) * scale;
  return select(V(Precision<V>::kInf) > abs1(offset), h.d - offset, h.d);
}

// The first column of the shifted matrix, for a block that starts at k.
template <typename E>
BATCHED_INLINE void
first_column(Matrix<E> H, Index k, Complex<real_t<E>> shift, E* v) {
  using V = real_t<E>;
  if constexpr (is_complex_v<E>) {
    v[0] = H(k, k) - shift;
    v[1] = H(k + 1, k);
  } else {
    const V gap = H(k, k) - shift.re;
    const V factor = V(1) / (abs1(gap) + shift.im + abs1(H(k + 1, k)));
    const V below = H(k + 1, k) * factor;
    v[0] = fmadd(
        shift.im,
        shift.im * factor,
        fmadd(gap, gap * factor, below * H(k, k + 1)));
    v[1] = below * (gap + (H(k + 1, k + 1) - shift.re));
    v[2] = below * H(k + 2, k + 1);
  }
}

// make_reflector for Size real entries. Each step of a sweep waits for this, so
// the usual case stays in registers.
template <int Size, typename V>
BATCHED_INLINE V make_short_reflector(V (&v)[3]) {
  using P = Precision<V>;
  const V first = add_square(v[1], V(0)),
          rest = Size == 3 ? add_square(v[2], first) : first,
          all = add_square(v[0], rest);
  const auto in_range =
      (rest > V(P::kSmallSquare)) & (V(P::kLargeSquare) > all);
  if (C10_UNLIKELY(any(!in_range))) {
    V copy[3] = {v[0], v[1], v[2]};
    const V tau = make_reflector(copy, Size);
    v[0] = copy[0];
    v[1] = copy[1];
    v[2] = copy[2];
    return tau;
  }
  const V beta = -with_sign_of(sqrt(all), v[0]), gap = v[0] - beta,
          reciprocal = V(1) / gap;
  v[0] = beta;
  v[1] = v[1] * reciprocal;
  v[2] = v[2] * reciprocal;
  return gap / -beta;
}

// Applies the real I - tau v v^T to `count` vectors of Size entries.
template <int Size, typename E>
BATCHED_INLINE void reflect_short(
    const E (&v)[3],
    E tau,
    E* x,
    Index step,
    Index apart,
    Index count) {
  const E v1 = v[1], v2 = v[2], t1 = tau * v1, t2 = tau * v2;
  for (; count > 0; --count, x += apart) {
    E sum = fmadd(v1, x[step], x[0]);
    if constexpr (Size == 3) {
      sum = fmadd(v2, x[2 * step], sum);
      x[2 * step] = fnmadd(sum, t2, x[2 * step]);
    }
    x[0] = fnmadd(sum, tau, x[0]);
    x[step] = fnmadd(sum, t1, x[step]);
  }
}

// [[c, s], [-conj(s), c]], which turns (x, z) into (r, 0). A reflector would
// subtract each row from nearly itself where it only has to exchange two, and
// so would lose the small entries of a graded matrix.
template <typename V>
struct ComplexRotation {
  using E = Complex<V>;
  V c;
  E s;

  static BATCHED_INLINE ComplexRotation zeroing(E x, E z, mask_t<V> active) {
    const V of_x = binade(scale_of(x)), of_z = scale_of(z);
    const V shrink = V(1) / scale_for(larger(binade(of_z), of_x));
    const E near_one = x * (V(1) / scale_for(of_x));
    const V size = sqrt(squared_modulus(near_one));
    const E phase = select(size > V(0), near_one / size, E(V(1)));
    const V along = size * (scale_for(of_x) * shrink);
    const V length = sqrt(add_square(x * shrink, squared_modulus(z * shrink)));
    const auto turns = active & (of_z > V(0));
    return {
        select(turns, along / length, V(1)),
        select(turns, phase * conj(z * shrink / length), E(V(0)))};
  }

  // Turns `count` pairs of entries, which lie `step` apart.
  BATCHED_INLINE void apply(E* x, Index step, Index apart, Index count) const {
    for (; count > 0; --count, x += apart) {
      const E first = x[0], second = x[step];
      x[0] = fmadd(s, second, first * c);
      x[step] = fnmadd(conj(s), first, second * c);
    }
  }
};

// Moves the bulge one step, from column k - 1, in the lanes that are `active`.
// Those that `start` make a new one. Only H's rows and columns from `top` to
// `end` are updated.
template <int Size, typename E>
BATCHED_INLINE void chase(
    Matrix<E> H,
    Matrix<E> Z,
    Index k,
    mask_t<E> active,
    mask_t<E> start,
    Complex<real_t<E>> shift,
    Index top,
    Index end) {
  using V = real_t<E>;
  const auto goes_on = active & !start;
  E v[3] = {E(V(1)), E(V(1)), E(V(1))};
  if ((is_complex_v<E> || Size == 3) && any(start)) {
    first_column(H, k, shift, v);
  }
  BATCHED_UNROLL
  for (int t = 0; t < Size; ++t) {
    // Idle lanes get numbers that keep the reflector off its slow path.
    v[t] = select(start, v[t], E(V(1)));
    v[t] = k > 0 ? select(goes_on, H(k + t, k - 1), v[t]) : v[t];
  }
  const Index bottom = k + Size + 1 < end ? k + Size + 1 : end;
  if constexpr (is_complex_v<E>) {
    auto G = ComplexRotation<V>::zeroing(v[0], v[1], active);
    G.apply(v, 1, 0, 1);
    G.apply(&H(k, k), 1, H.ld, end - k);
    // At the start this entry is known without the subtraction, whose rounding
    // error would steer the next rotation in a graded matrix.
    H(k + 1, k) = select(start, E(V(0)) - conj(G.s) * shift, H(k + 1, k));
    G.s = conj(G.s);
    G.apply(&H(top, k), H.ld, 1, bottom - top);
    if (Z.rows > 0) {
      G.apply(Z.column(k), Z.ld, 1, Z.rows);
    }
  } else {
    const E tau = select(active, make_short_reflector<Size>(v), E(V(0)));
    reflect_short<Size>(v, tau, &H(k, k), 1, H.ld, end - k);
    reflect_short<Size>(v, tau, &H(top, k), H.ld, 1, bottom - top);
    if (Z.rows > 0) {
      reflect_short<Size>(v, tau, Z.column(k), Z.ld, 1, Z.rows);
    }
  }
  BATCHED_UNROLL
  for (int t = 0; t < Size; ++t) {
    if (k > 0) {
      E& entry = H(k + t, k - 1);
      entry = select(goes_on, t == 0 ? v[0] : E(V(0)), entry);
    }
  }
}

} // namespace detail

// lahqr: iterates until no unreduced block of the Hessenberg matrix H is larger
// than 2x2, or 1x1 if H is complex. Z gathers the steps. If it has no rows,
// only the blocks on the diagonal are right. Returns the lanes that are not
// done.
template <typename E>
C10_HOST_DEVICE mask_t<E>
reduce_to_schur(Matrix<E> H, Matrix<E> Z, Index sweeps_for_each_value) {
  using V = real_t<E>;
  constexpr int kBulge = is_complex_v<E> ? 2 : 3;
  const Index n = H.rows;
  const E zero = E(V(0));
  // Sweeps since the lane's block last ended elsewhere, modulo 20.
  V stalled(0), old_last(-1);
  const V least(Precision<E>::kSmallSquare * n);
  V tiny = least;
  Index end = n;
  for (Index sweeps = sweeps_for_each_value * (n < 10 ? 10 : n);; --sweeps) {
    // The block has the subdiagonal entries from column `first` to `last`.
    V first(1), last(0), start(0), place(0);
    detail::TwoByTwo<E> corner{zero, zero, zero, zero};
    Index block_end = 0;
    // Where the shift rounds to two equal diagonal entries, a rotation only
    // exchanges them, and their gap stays zero for ever.
    const V least_gap = select(
        stalled > V(4), V(is_complex_v<E> ? 4 * Precision<E>::kEps : 0), V(0));
    for (Index k = 0; k + 1 < end; ++k, place = place + V(1)) {
      const auto splits = detail::is_negligible(H, k, tiny, least_gap);
      H(k + 1, k) = select(splits, zero, H(k + 1, k));
      start = select(splits, place + V(1), start);
      const auto is_large = place + V(3 - kBulge) > start;
      first = select(is_large, start, first);
      last = select(is_large, place, last);
      block_end = any(is_large) ? k + 2 : block_end;
    }
    end = block_end;
    const auto busy = !(first > last);
    if (end == 0 || sweeps <= 0) {
      return busy;
    }
    stalled =
        select((last == old_last) & (V(20) > stalled), stalled + V(1), V(1));
    old_last = last;
    // No sweep shrinks an entry whose ratio to the shift underflows. A lane
    // that is stuck therefore measures underflow against its largest entries.
    const auto is_stuck = busy & (stalled == V(20));
    if (C10_UNLIKELY(any(is_stuck))) {
      const V relative = least * detail::largest_in_band(H);
      tiny = select(is_stuck, larger(relative, tiny), tiny);
    }

    // Every tenth sweep without a deflation takes an odd shift, from the top of
    // the block and from its bottom in turn.
    const mask_t<E> from_top = stalled == V(10),
                    is_odd = from_top | (stalled == V(20));
    V size(0);
    E diagonal = zero;
    Index begin = end;
    place = V(end - 2);
    for (Index k = end - 2; k >= 0; --k, place = place - V(1)) {
      corner.take(last == place, H, k);
      begin = any(busy & (first == place)) ? k : begin;
      if (C10_UNLIKELY(any(is_odd))) {
        const V away = select(from_top, place - first, last - place);
        const auto counts = (!(V(0) > away)) & (V(kBulge - 1) > away);
        size = size + select(counts, abs1(H(k + 1, k)), V(0));
        diagonal = select(
            away == V(0), select(from_top, H(k, k), H(k + 1, k + 1)), diagonal);
      }
    }
    Complex<V> odd_shift;
    if constexpr (is_complex_v<E>) {
      odd_shift = diagonal + E(size * V(0.75));
    } else {
      odd_shift = {diagonal + size * V(0.75), size * V(0.6614378277661477)};
    }
    const Complex<V> shift =
        select(is_odd, odd_shift, detail::shift_of(corner));

    const Index top = Z.rows > 0 ? 0 : begin, right = Z.rows > 0 ? n : end;
    place = V(begin);
    for (Index k = begin; k + 1 < end; ++k, place = place + V(1)) {
      const auto active = !((first > place) | (place > last));
      const auto starts = active & (first == place);
      if (kBulge == 3 && k + 2 < end) {
        detail::chase<kBulge>(H, Z, k, active, starts, shift, top, right);
      } else {
        detail::chase<2>(H, Z, k, active, starts, shift, top, right);
      }
    }
  }
}

} // namespace at::native::batched
