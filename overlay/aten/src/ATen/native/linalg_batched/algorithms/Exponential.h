#pragma once

#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Squaring.h>

// The steps of Note [The exponential] in lanes. The polynomial is evaluated by
// Paterson and Stockmeyer's scheme: as one in X^p, whose coefficients are
// polynomials of a lower degree in X.
//
// The Frechet derivative in a direction follows each product by the product
// rule, and so triples the work.

namespace at::native::batched {

template <typename E>
struct TaylorScheme {
  static constexpr bool kSingle = sizeof(typename Precision<E>::T) == 4;
  static constexpr int kPowers = kSingle ? 3 : 4, kBlocks = 4;
  // Up to this norm, the first term that the derivative of the polynomial
  // lacks is below the unit of rounding.
  static constexpr double kLargestNorm = kSingle ? 1.3 : 0.68;
  // The powers after the first, and two matrices that take turns as the result.
  static constexpr int kMatrices = kPowers + 1;

  static C10_HOST_DEVICE constexpr double coefficient(int degree) {
    return degree == 0 ? 1 : coefficient(degree - 1) / degree;
  }
};

namespace detail {

// A matrix and its derivative, which has no rows if none is asked for.
template <typename E>
struct Dual {
  Matrix<E> value, slope;
};

template <typename E>
BATCHED_INLINE void update(Dual<E> C, Update how, Dual<E> A, Dual<E> B) {
  batched::update(C.value, how, A.value, B.value);
  if (C.slope.rows > 0) {
    batched::update(C.slope, how, A.slope, B.value);
    batched::update(C.slope, Update::Add, A.value, B.slope);
  }
}

// C := the terms of one block of the polynomial. A derivative has no constant.
template <int Block, typename E>
BATCHED_INLINE void
taylor_block(Matrix<E> C, const Matrix<E>* powers, bool has_constant) {
  using V = real_t<E>;
  using Scheme = TaylorScheme<E>;
  constexpr int kFirst = Block * Scheme::kPowers;
  constexpr double kFactors[] = {
      Scheme::coefficient(kFirst),
      Scheme::coefficient(kFirst + 1),
      Scheme::coefficient(kFirst + 2),
      Scheme::coefficient(kFirst + 3),
      Scheme::coefficient(kFirst + 4)};
  // The last block also takes the highest term, which saves a product.
  constexpr int kTerms = Scheme::kPowers - (Block + 1 < Scheme::kBlocks);
  assign(C, [&](Index i, Index j) {
    E sum = powers[kTerms - 1](i, j) * V(kFactors[kTerms]);
    BATCHED_UNROLL
    for (int p = kTerms - 1; p > 0; --p) {
      sum = sum + powers[p - 1](i, j) * V(kFactors[p]);
    }
    return sum;
  });
  for (Index i = 0; has_constant && i < C.rows; ++i) {
    C(i, i) = C(i, i) + E(V(kFactors[0]));
  }
}

} // namespace detail

// Turns A into exp(A), and `direction` into the derivative of exp at A along
// it, unless that has no rows. Both become NaN if A is not finite. `scratch`
// has A's rows, and kMatrices times its columns for each of the two. `work`
// needs 2n entries.
template <typename E>
C10_HOST_DEVICE void exponential(
    Matrix<E> A,
    Matrix<E> direction,
    Matrix<E> scratch,
    real_t<E>* work) {
  using V = real_t<E>;
  using Scheme = TaylorScheme<E>;
  using detail::Dual;
  constexpr int kPowers = Scheme::kPowers;
  const Index n = A.rows;
  const bool has_slope = direction.rows > 0;
  const auto spare = [&](Index index) {
    const Index other = has_slope ? index + Scheme::kMatrices : index;
    return Dual<E>{
        scratch.from(0, index * n).top_left(n, n),
        scratch.from(0, other * n).top_left(direction.rows, direction.cols)};
  };

  V *const ones = work, *const scales = work + n;
  const Balanced<V> input = balance_if_large(A, ones, scales);
  const auto is_finite = V(Precision<E>::kInf) > input.norm;
  if (C10_UNLIKELY(any(input.is_scaled))) {
    change_units(direction, scales, /*back=*/false);
  }
  // The derivative is linear in the direction, which is kept far from overflow
  // and underflow.
  using P = Precision<E>;
  const Normalized<V> along = has_slope
      ? normalize(direction, P::kSmallSquare, P::kLargeSquare)
      : Normalized<V>{};
  V pieces = pieces_for(input.norm, V(Scheme::kLargestNorm));
  const V share = V(1) / pieces;
  assign(A, [&](Index i, Index j) { return A(i, j) * share; });

  for (int p = 1; p < kPowers; ++p) {
    const Dual<E> first{A, direction};
    detail::update<E>(
        spare(p - 1), Update::Product, p == 1 ? first : spare(p - 2), first);
  }
  // A GPU keeps an array in registers only if each index is a constant.
  Matrix<E> values[kPowers] = {A}, slopes[kPowers] = {direction};
  BATCHED_UNROLL
  for (int p = 1; p < kPowers; ++p) {
    const Dual<E> power = spare(p - 1);
    values[p] = power.value;
    slopes[p] = power.slope;
  }
  Dual<E> result = spare(kPowers - 1), next = spare(kPowers);
  const auto take_turns = [&] {
    const Dual<E> old = result;
    result = next;
    next = old;
  };
  const auto add_block = [&](auto block) {
    constexpr int kBlock = decltype(block)::value;
    detail::taylor_block<kBlock>(
        next.value, values, /*has_constant=*/kBlock > 0);
    detail::taylor_block<kBlock>(next.slope, slopes, /*has_constant=*/false);
    if (kBlock + 1 < Scheme::kBlocks) {
      detail::update<E>(
          next,
          Update::Add,
          result,
          {values[kPowers - 1], slopes[kPowers - 1]});
    }
    take_turns();
  };
  static_assert(Scheme::kBlocks == 4);
  add_block(std::integral_constant<int, 3>{});
  add_block(std::integral_constant<int, 2>{});
  add_block(std::integral_constant<int, 1>{});
  add_block(std::integral_constant<int, 0>{});

  // The direction is halved here and not with A, where it could underflow.
  for (; any(pieces > V(1)); pieces = pieces * V(0.5)) {
    const auto squares = pieces > V(1);
    absorb_ones(squares, result.value, ones);
    detail::update(next, Update::Product, result, result);
    const auto complete = [&](Matrix<E> product, Matrix<E> F, V factor) {
      assign(product, [&](Index i, Index j) {
        const E square = product(i, j) + F(i, j) * (ones[i] + ones[j]);
        return select(squares, square * factor, F(i, j));
      });
    };
    complete(next.value, result.value, V(1));
    complete(next.slope, result.slope, V(0.5));
    take_turns();
  }
  add_ones(result.value, ones);
  const E nan = E(V(Precision<E>::kNaN));
  assign(A, [&](Index i, Index j) {
    return select(is_finite, result.value(i, j), nan);
  });
  assign(direction, [&](Index i, Index j) {
    return select(
        is_finite & along.finite, result.slope(i, j) * along.scale, nan);
  });
  if (C10_UNLIKELY(any(input.is_scaled))) {
    change_units(A, scales, /*back=*/true);
    change_units(direction, scales, /*back=*/true);
  }
}

} // namespace at::native::batched
