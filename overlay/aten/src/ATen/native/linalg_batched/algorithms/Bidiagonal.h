#pragma once

#include <ATen/native/linalg_batched/algorithms/Rotations.h>
#include <ATen/native/linalg_batched/algorithms/Signs.h>

// The SVD of a real upper bidiagonal matrix, with diagonal d and superdiagonal
// e, by the method of Demmel and Kahan, "Accurate singular values of bidiagonal
// matrices" (1990). See Note [Iterating in lanes].
//
// For a few columns, the direction of a sweep, its shift and the tests for
// convergence are those of LAPACK's bdsqr, since they decide the signs: see
// Note [Signs of vectors].

namespace at::native::batched {

// The larger singular value of [[f, g], [0, h]]. The other is |f h| over it.
template <typename V>
BATCHED_INLINE V larger_singular_value(V f, V g, V h) {
  const V sum = abs1(f) + abs1(h), gap = abs1(f) - abs1(h), square = g * g;
  return (sqrt(fmadd(sum, sum, square)) + sqrt(fmadd(gap, gap, square))) *
      V(0.5);
}

// Each rotation of the matrix from the left is also applied to the columns of
// U, and each from the right to those of W. U and W may have no rows. A Basis
// is a Matrix, or has its own rotate_columns, swap_columns and scale_column.
template <typename V, typename Basis>
class BidiagonalSvd {
  using Mask = mask_t<V>;
  using P = Precision<V>;

 public:
  BATCHED_INLINE BidiagonalSvd(V* d, V* e, Index n, Basis U, Basis W)
      : d_(d), e_(e), n_(n), U_(U), W_(W) {
    // Beyond the sizes that keep LAPACK's signs, a tighter tolerance is more
    // accurate, and shifts converge in fewer sweeps than LAPACK would take.
    as_lapack_ = n <= kLapackSignColumns<V>;
    const bool single = sizeof(typename P::T) == sizeof(float);
    const double units = single || !as_lapack_ ? 10 : 98.7;
    tolerance_ = V(units * P::kEps);
    widest_shifted_ = V(as_lapack_ ? units * n : 4096);
  }

  // Leaves the values in d, with signs and in no order. Returns the lanes that
  // did not converge.
  BATCHED_INLINE Mask solve(Index sweeps_for_each_value) {
    find_floor();
    choose_direction();
    Index count = n_ - 1;
    Mask stuck = V(0) > V(0);
    for (Index sweeps = 0; count > 1; ++sweeps) {
      if (as_lapack_) {
        deflate_ends(count);
      }
      const Block block =
          as_lapack_ ? last_block(count) : last_block_quickly(count);
      count = block.end;
      if (count == 0 || sweeps == sweeps_for_each_value * n_) {
        stuck = !(block.first > block.last);
        break;
      }
      sweep(block);
    }
    for (Index k = 0; k + 1 < n_; ++k) {
      if (const Mask coupled = abs1(e_[k]) > floor_; any(coupled)) {
        solve_pair(k, coupled);
      }
    }
    return stuck;
  }

 private:
  struct Block : LastBlock<V> {
    // These are the first diagonal entry of the block, and an estimate of its
    // condition number.
    V top{1}, condition{1};
  };

  // Takes one step down a block, in the recurrence that estimates the
  // reciprocal of its smallest singular value.
  BATCHED_INLINE V next_estimate(Mask coupled, V estimate, Index k) const {
    const V reciprocal = V(1) / larger(abs1(d_[k]), V(P::kMin));
    return select(coupled, fmadd(abs1(e_[k - 1]), estimate, V(1)), V(1)) *
        reciprocal;
  }

  BATCHED_INLINE V first_estimate() const {
    return V(1) / larger(abs1(d_[0]), V(P::kMin));
  }

  // Finds the size below which an entry of e can be set to zero, because that
  // changes no singular value by more than the tolerance.
  BATCHED_INLINE void find_floor() {
    V estimate = first_estimate(), largest = estimate;
    for (Index k = 1; k < n_; ++k) {
      estimate = next_estimate(abs1(e_[k - 1]) > V(0), estimate, k);
      largest = larger(estimate, largest);
    }
    floor_ = larger(tolerance_ / sqrt(V(n_)) / largest, V(P::kSmall));
  }

  // A sweep should run from the larger end of a block to the smaller, and all
  // lanes sweep downwards. So a lane whose larger end is at the bottom has its
  // matrix transposed and its order reversed.
  BATCHED_INLINE void choose_direction() {
    reversed_ = V(0) > V(0);
    Mask before = reversed_;
    V top(0);
    for (Index k = 0; k + 1 < n_; ++k) {
      const Mask coupled = abs1(e_[k]) > floor_, grows = coupled & before;
      top = select(before, top, abs1(d_[k]));
      reversed_ = (grows & (abs1(d_[k + 1]) > top)) | (reversed_ & !grows);
      before = coupled;
    }
    for (Index p = 0, q = n_ - 1; p < q && any(reversed_); ++p, --q) {
      swap_entries(reversed_, d_[p], d_[q]);
      swap_entries(reversed_, e_[p], e_[q - 1]);
      swap_columns(reversed_, U_, p, q);
      swap_columns(reversed_, W_, p, q);
    }
  }

  // Sets an entry of e to zero if it is below the floor, or if it ends a block
  // of more than two rows and is negligible beside the last diagonal entry.
  BATCHED_INLINE void deflate_ends(Index count) {
    Mask ends = V(1) > V(0);
    for (Index k = count - 1; k >= 0; --k) {
      const Mask is_long = ends & ((k > 0 ? abs1(e_[k - 1]) : V(0)) > floor_);
      const V limit =
          select(is_long, larger(tolerance_ * abs1(d_[k + 1]), floor_), floor_);
      ends = !(abs1(e_[k]) > limit);
      e_[k] = select(ends, V(0), e_[k]);
    }
  }

  // Finds the last block of more than two rows. On the way it sets the
  // negligible entries of e inside such blocks to zero.
  BATCHED_INLINE Block last_block(Index count) {
    Block block;
    Mask before = V(0) > V(0);
    V estimate = first_estimate(), place(0), start(0);
    V top(0), largest(0), largest_estimate(0);
    for (Index k = 0; k < count; ++k, place = place + V(1)) {
      const V size = abs1(e_[k]);
      const Mask is_long =
          before | ((k + 1 < count ? abs1(e_[k + 1]) : V(0)) > V(0));
      const Mask coupled =
          (size > V(0)) & !(is_long & (tolerance_ > size * estimate));
      e_[k] = select(coupled, e_[k], V(0));

      start = select(before, start, place);
      top = select(before, top, d_[k]);
      largest = larger(
          larger(size, abs1(d_[k + 1])), select(before, largest, abs1(d_[k])));
      largest_estimate = select(before, largest_estimate, estimate);
      estimate = next_estimate(size > V(0), estimate, k + 1);
      largest_estimate = larger(estimate, largest_estimate);

      const Mask grows = coupled & before;
      block.extend(grows, start, place, k, d_, e_);
      block.top = select(grows, top, block.top);
      block.condition =
          select(grows, largest * largest_estimate, block.condition);
      before = coupled;
    }
    return block;
  }

  // Finds the last block in one pass and with no division, by using the
  // diagonal entries in place of the estimates of the smallest value. This may
  // split blocks differently from LAPACK, so it serves only the sizes that do
  // not keep LAPACK's signs.
  BATCHED_INLINE Block last_block_quickly(Index count) {
    Block block;
    Mask before = V(0) > V(0);
    V place(0), start(0), top(0), least(0), block_least(1), largest(0),
        block_largest(1);
    for (Index k = 0; k < count; ++k, place = place + V(1)) {
      const V size = abs1(e_[k]), upper = abs1(d_[k]), lower = abs1(d_[k + 1]);
      const V lesser = select(upper > lower, lower, upper);
      const Mask coupled = size > larger(tolerance_ * lesser, floor_);
      e_[k] = select(coupled, e_[k], V(0));
      start = select(before, start, place);
      top = select(before, top, d_[k]);
      least = select(before & (lesser > least), least, lesser);
      largest = larger(larger(size, lower), select(before, largest, upper));

      const Mask grows = coupled & before;
      block.extend(grows, start, place, k, d_, e_);
      block.top = select(grows, top, block.top);
      block_least = select(grows, least, block_least);
      block_largest = select(grows, largest, block_largest);
      before = coupled;
    }
    block.condition = block_largest / block_least;
    return block;
  }

  BATCHED_INLINE void turn_vectors(Rotation<V> left, Rotation<V> right, Index k)
      const {
    if (U_.rows > 0) {
      rotate_columns(select(reversed_, right, left), U_, k, k + 1);
      rotate_columns(select(reversed_, left, right), W_, k, k + 1);
    }
  }

  // Takes one step of Golub and Kahan. The step has no shift where a shift
  // would spoil the smallest value, or would be lost in rounding beside the
  // largest.
  BATCHED_INLINE void sweep(const Block& block) {
    V *const d = d_, *const e = e_;
    const V top = block.top;
    const V shift = abs1(block.a * block.c) /
        larger_singular_value(block.a, block.b, block.c);
    const Mask shifted = (widest_shifted_ > block.condition) &
        (shift * shift > V(P::kEps) * top * top);
    const V start = select(shifted, (top - shift) * (V(1) + shift / top), top);

    // Row k - 1 has (x, z) in the columns k and k + 1. Without a shift, it and
    // row k are multiples of (p, q), which is not zero even if one of them is.
    V x(0), z(0), p(0), q(0), place(0);
    for (Index k = 0; k < block.end; ++k, place = place + V(1)) {
      const Mask inside = block.has(place), starts = place == block.first;
      const auto right = Rotation<V>::zeroing(
          select(starts, start, select(shifted, x, p)),
          select(starts, e[k], select(shifted, z, q)),
          inside);
      if (k > 0) {
        e[k - 1] = right.first(x, z);
      }
      const V diagonal = right.first(d[k], e[k]), bulge = right.s * d[k + 1];
      const V beside =
          select(shifted | !inside, right.second(d[k], e[k]), V(0));
      p = right.c * d[k + 1];

      const auto left = Rotation<V>::zeroing(diagonal, bulge, inside);
      d[k] = left.first(diagonal, bulge);
      x = e[k] = left.first(beside, p);
      d[k + 1] = left.second(beside, p);
      if (k + 1 < block.end) {
        q = e[k + 1];
        z = left.s * q;
        e[k + 1] = left.c * q;
      }
      turn_vectors(left, right, k);
    }
  }

  // Solves the block of the rows k and k + 1 directly. The larger value takes
  // the place of the larger diagonal entry.
  BATCHED_INLINE void solve_pair(Index k, Mask coupled) {
    const V upper = d_[k], lower = d_[k + 1], g = e_[k];
    const Mask is_level = abs1(lower) == abs1(upper);
    const Mask rises = (abs1(lower) > abs1(upper)) | (reversed_ & is_level);
    const V f = select(rises, lower, upper), h = select(rises, upper, lower);
    const V sum = abs1(f) + abs1(h), gap = abs1(f) - abs1(h);
    const V outer = sqrt(fmadd(sum, sum, g * g)),
            inner = sqrt(fmadd(gap, gap, g * g));
    const V value = (outer + inner) * V(0.5);
    const V greater = select(V(0) > f, -value, value), lesser = f / greater * h;
    d_[k] = select(coupled, select(rises, lesser, greater), upper);
    d_[k + 1] = select(coupled, select(rises, greater, lesser), lower);
    if (U_.rows == 0) {
      return;
    }

    // This is (value^2 - f^2) / g, written so that nothing cancels.
    const V rise =
        (g / (outer + sum) + g / (inner + gap)) * (value + abs1(f)) * V(0.5);
    const auto right = Rotation<V>::zeroing(f, rise, coupled);
    const auto left =
        Rotation<V>::zeroing(right.first(f, g), right.s * h, coupled);
    turn_vectors(
        select(rises, right.inverse(), left),
        select(rises, left.inverse(), right),
        k);

    // LAPACK puts the larger value first by a quarter turn, which negates the
    // vectors of the smaller.
    negate_pair(coupled & rises & !reversed_, k);
    negate_pair(coupled & reversed_ & !rises, k + 1);
  }

  BATCHED_INLINE void negate_pair(Mask mask, Index k) {
    if (any(mask)) {
      const V sign = select(mask, V(-1), V(1));
      scale_column(U_, k, sign);
      scale_column(W_, k, sign);
    }
  }

  V *d_, *e_;
  Index n_;
  Basis U_, W_;
  V tolerance_, widest_shifted_, floor_;
  bool as_lapack_;
  Mask reversed_;
};

} // namespace at::native::batched
