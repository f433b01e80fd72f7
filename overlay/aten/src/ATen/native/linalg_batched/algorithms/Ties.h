#pragma once

#include <ATen/native/linalg_batched/algorithms/Lane.h>

// Note [Gradients at ties]
// The gradients of eigh and svd divide by the gaps between values. Each
// numerator says how the loss changes as two vectors turn in their plane. If it
// is clearly not zero, it is divided by its gap, and a tie gives Inf.
//
// That leaves 0 / 0, whose limit the cotangents cannot tell. For V f(L) V^H it
// holds the derivative of f, yet all cotangents may be zero. What can be told
// is whether the values have a cotangent at all. If they have none, the loss
// reads only the span of the two vectors, and the quotient is 0. If they have
// one, the quotient is NaN.
//
// Rounding blurs both zeros. A numerator counts as zero if it is no more than
// the rounding error of its own terms. Where that makes the quotient 0, the gap
// may be as large as the errors of the decomposition. Where it makes the
// quotient NaN, the gap has to be within the last digit of the two values, and
// their vectors may not be exact. Any other quotient is computed as it stands,
// however close or small its values are.
//
// The rule is written for lanes and for tensors alike. X is either, and Number
// is what a constant has to be to multiply it. `ulp` is finfo.eps.

namespace at::native::batched {

// A pair whose gap is larger than this many ulp of the largest value is no tie.
constexpr double kWidestTie = 64;

// The gap below which a pair may be tied. `own` is the larger of its values in
// size, or 0 if its vectors are coordinate axes.
template <typename Number, typename X>
BATCHED_INLINE X
reach_of_tie(bool reads_values, const X& own, const X& largest, double ulp) {
  return reads_values ? own * Number(2.25 * ulp)
                      : largest * Number(kWidestTie * ulp);
}

// Whether a quotient is 0 / 0. All arguments are absolute values, and `terms`
// is the sum of those that make up the numerator.
template <typename Number, typename X>
BATCHED_INLINE auto is_zero_over_zero(
    const X& numerator,
    const X& terms,
    const X& gap,
    const X& reach,
    double ulp) {
  const auto is_exact_tie = gap == Number(0);
  return (((reach > gap) | is_exact_tie) &
          (terms * Number(16 * ulp) > numerator)) |
      (is_exact_tie & (numerator == Number(0)));
}

// Whether the loss depends on the phase of a complex vector, which is
// arbitrary. `turn` is the size of the loss's derivative by that phase, and
// `largest` that of the vectors' largest cotangent. A cotangent that is nothing
// but rounding error has any phase, so the very smallest turns pass.
template <typename Number, typename X>
BATCHED_INLINE auto
depends_on_phase(const X& turn, const X& largest, double ulp) {
  return (turn > largest * Number(0.01)) & (turn > Number(8 * ulp));
}

} // namespace at::native::batched
