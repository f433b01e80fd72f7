#pragma once

#include <ATen/native/cpu/linalg_batched/Columns.h>

// LAPACK's reflectors, H = I - tau v v^H, for Note [Columns in vectors]. Here v
// is stored whole, with its leading one and the zeros above that.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// The sum of the squares of a column's rows, from `row` down. The rows above it
// in the same vector are set to zero.
template <typename E>
auto squares_from(E* x, int64_t vectors, int64_t row) {
  using V = real_t<E>;
  const int64_t first = row / V::kLanes;
  V sums[4] = {V(0), V(0), V(0), V(0)};
  if (first < vectors) {
    x[first] = select(V(row) > row_numbers<V>(first), E(V(0)), x[first]);
  }
  for_each_tile<4>(first, vectors, [&](int64_t i, auto height) {
    BATCHED_UNROLL
    for (int t = 0; t < decltype(height)::value; ++t) {
      sums[t] = add_square(x[i + t], sums[t]);
    }
  });
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <typename S>
struct Reflector {
  S tau, beta;
};

// larfg: finds the H for which H^H x is zero below `row`, and beta in it. It
// leaves v in x, but not in the vectors above that of `row`.
template <typename E, typename S = number_t<E>>
Reflector<S> make_column_reflector(E* x, int64_t vectors, int64_t row) {
  using V = real_t<E>;
  using T = real_t<S>;
  const int64_t first = row / V::kLanes;
  const Matrix<E> tail{x + first, vectors - first, 1, 0};
  const auto is_top = row_numbers<V>(first) == V(row);
  S top = number_at(x, row);
  x[first] = select(row_numbers<V>(first) > V(row), x[first], E(V(0)));

  T rest = 0, all = 0, scale = 1;
  const auto measure = [&] {
    rest = add_square(top - S(real_part(top)), squares_from(x, vectors, row));
    all = add_square(real_part(top), rest);
  };
  measure();
  if (!(rest > Precision<T>::kSmallSquare &&
        all < Precision<T>::kLargeSquare)) {
    const T below = largest_part(tail) + abs1(top - S(real_part(top)));
    if (below == 0) {
      x[first] = E(select(is_top, V(1), V(0)));
      return {S(T(0)), top};
    }
    scale = scale_for(binade(larger(below, abs1(top))));
    scale_column(tail, 0, V(1 / scale));
    top = top * (1 / scale);
    measure();
  }

  const T beta = -std::copysign(std::sqrt(all), real_part(top));
  const S gap = top - S(beta);
  S reciprocal;
  if constexpr (is_complex_v<E>) {
    reciprocal = conj(gap) / squared_modulus(gap);
  } else {
    reciprocal = 1 / gap;
  }
  const E factor = in_every_lane<E>(reciprocal);
  assign(tail, [&](int64_t i, int64_t) { return tail(i, 0) * factor; });
  x[first] = select(is_top, E(V(1)), x[first]);
  return {gap / -beta, S(beta * scale)};
}

// C := H C, where v has its leading one in `row`.
template <typename E>
C10_NOINLINE void
reflect_from_row(const E* v, int64_t row, number_t<E> tau, Matrix<E> C) {
  using V = real_t<E>;
  const int64_t first = row / V::kLanes;
  for_each_tile<kTile<E>>(0, C.cols, [&](int64_t j, auto width) {
    constexpr int Width = decltype(width)::value;
    E* const x = C.column(j);
    E w[Width];
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      w[t] = E(V(0));
    }
    for (int64_t i = first; i < C.rows; ++i) {
      const E direction = conj(v[i]);
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        w[t] = fmadd(direction, x[i + t * C.ld], w[t]);
      }
    }
    BATCHED_UNROLL
    for (int t = 0; t < Width; ++t) {
      w[t] = in_every_lane<E>(tau * sum_of_lanes(w[t]));
    }
    for (int64_t i = first; i < C.rows; ++i) {
      const E direction = v[i];
      BATCHED_UNROLL
      for (int t = 0; t < Width; ++t) {
        x[i + t * C.ld] = fnmadd(direction, w[t], x[i + t * C.ld]);
      }
    }
  });
}

// Leaves the reflector of column k there, and applies it to the later columns.
template <typename E>
Reflector<number_t<E>> reduce_column_from(Matrix<E> A, int64_t k) {
  const auto H = make_column_reflector(A.column(k), A.rows, k);
  if (abs1(H.tau) != 0) {
    reflect_from_row(A.column(k), k, conj(H.tau), A.from(0, k + 1));
  }
  return H;
}

// geqrf: leaves `count` reflectors in A. R may have fewer rows than A.
template <typename E>
void factor_by_reflectors(
    Matrix<E> A,
    int64_t count,
    number_t<E>* tau,
    Matrix<E> R) {
  using V = real_t<E>;
  for (int64_t k = 0; k < A.cols; ++k) {
    for (int64_t i = 0; i < R.rows; ++i) {
      R(i, k) = select(V(k) > row_numbers<V>(i), A(i, k), E(V(0)));
    }
    if (k < count) {
      const auto H = reduce_column_from(A, k);
      tau[k] = H.tau;
      set_number(R.column(k), k, H.beta);
    }
  }
}

// orgqr: Q := the first columns of the product of `count` reflectors. That of
// column k of H has its leading one in the row k + border.
template <typename E>
void form_from_reflectors(
    Matrix<E> H,
    int64_t count,
    const number_t<E>* tau,
    Matrix<E> Q,
    int64_t border = 0) {
  for (int64_t j = Q.cols - 1; j >= 0; --j) {
    set_unit_vector(Q.column(j), Q.rows, j);
    if (const int64_t k = j - border; 0 <= k && k < count) {
      reflect_from_row(H.column(k), j, tau[k], Q.from(0, j));
    }
  }
}

// W := X^H C
template <typename E>
C10_NOINLINE void
multiply_adjoint(Matrix<E> X, Matrix<E> C, Matrix<number_t<E>> W) {
  constexpr int kHeight = isa::kBytes == 64 ? kTile<E> : kTile<E> / 2;
  for_each_tile<kTile<E>>(0, C.cols, [&](int64_t j, auto width) {
    for_each_tile<kHeight>(0, X.cols, [&](int64_t k, auto height) {
      constexpr int Height = decltype(height)::value,
                    Count = Height * decltype(width)::value;
      E sum[Count];
      BATCHED_UNROLL
      for (int t = 0; t < Count; ++t) {
        sum[t] = E(real_t<E>(0));
      }
      for (int64_t i = 0; i < C.rows; ++i) {
        BATCHED_UNROLL
        for (int t = 0; t < Count; ++t) {
          sum[t] =
              fmadd(conj(X(i, k + t % Height)), C(i, j + t / Height), sum[t]);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Count; ++t) {
        W(k + t % Height, j + t / Height) = sum_of_lanes(sum[t]);
      }
    });
  });
}

// The product Q of a few reflectors, which are the first columns of V. Q C is
// C - V Y, where a substitution finds the small Y from V^H C and V^H V. That
// passes over C twice, and not twice for each reflector.
template <typename E, int Most>
class ReflectorProduct {
  using S = number_t<E>;
  using V = real_t<E>;

 public:
  explicit ReflectorProduct(Matrix<E> columns)
      : V_(columns.top_left(columns.rows, 0)) {}

  // Takes in the next columns, which have to be zero above their ones.
  void extend(const S* tau, int64_t count) {
    const int64_t first = V_.cols;
    std::copy_n(tau, count, tau_ + first);
    V_.cols += count;
    multiply_adjoint(
        V_.top_left(V_.rows, V_.cols - 1),
        V_.from(0, first),
        gram().from(0, first));
  }

  // C := Q^H C, for a C of at most `Most` columns.
  void apply_adjoint(Matrix<E> C) {
    const Matrix<S> Y{y_, V_.cols, C.cols, Most};
    multiply_adjoint(V_, C, Y);
    for (int64_t k = 0; k < Y.rows; ++k) {
      for (int64_t j = 0; j < Y.cols; ++j) {
        S sum = Y(k, j);
        for (int64_t i = 0; i < k; ++i) {
          sum = fnmadd(conj(gram()(i, k)), Y(i, j), sum);
        }
        Y(k, j) = conj(tau_[k]) * sum;
      }
    }
    subtract_product(C, V_, columns_of(Y));
  }

  // C := the columns of Q from `first` on. C may be those same columns of V,
  // which no earlier column of Q needs.
  void form(int64_t first, Matrix<E> C) {
    for (int64_t end = C.cols; end > 0; end -= 4) {
      const int64_t begin = std::max<int64_t>(end - 4, 0);
      const Matrix<S> Y{y_, std::min(V_.cols, first + end), end - begin, Most};
      for (int64_t k = Y.rows - 1; k >= 0; --k) {
        for (int64_t j = 0; j < Y.cols; ++j) {
          S sum = conj(number_at(V_.column(k), first + begin + j));
          for (int64_t i = Y.rows - 1; i > k; --i) {
            sum = fnmadd(gram()(k, i), Y(i, j), sum);
          }
          Y(k, j) = tau_[k] * sum;
        }
      }
      subtract_product<Products::FromZero>(
          C.from(0, begin).top_left(C.rows, Y.cols), V_, columns_of(Y));
      for (int64_t j = begin; j < end; ++j) {
        const int64_t own = (first + j) / V::kLanes;
        const auto is_one = row_numbers<V>(own) == V(first + j);
        C(own, j) = C(own, j) + E(select(is_one, V(1), V(0)));
      }
    }
  }

 private:
  // V^H V, of which only the part above the diagonal is kept.
  Matrix<S> gram() {
    return {gram_, Most, Most, Most};
  }

  Matrix<E> V_;
  S tau_[Most], gram_[Most * Most], y_[Most * Most];
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
