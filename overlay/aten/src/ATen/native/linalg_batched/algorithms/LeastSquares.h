#pragma once

#include <ATen/native/linalg_batched/algorithms/ColumnPivoting.h>
#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/algorithms/Svd.h>

// All these solvers but solve_full_rank square the entries of A, so its largest
// entry has to lie between 1 and kLarge. B has max(m, n) rows. Its first m rows
// hold the right-hand sides on entry, and its first n the solutions on return.

namespace at::native::batched {

// Solves as gels does, from the QR factorization of a tall matrix or of the
// adjoint of a wide one. For a tall matrix, the rows of B below the solutions
// are left with the coordinates of the residuals.
template <typename E>
C10_HOST_DEVICE void
solve_full_rank(Matrix<E> QR, const E* tau, bool wide, Matrix<E> B) {
  const Index k = QR.cols;
  if (!wide) {
    apply_q(QR, tau, k, /*adjoint=*/true, B);
  }
  solve_triangular(
      QR.top_left(k, k),
      Triangle::Upper,
      Diagonal::Stored,
      /*transpose=*/wide,
      /*conjugated=*/wide,
      B.top_left(k, B.cols));
  if (wide) {
    assign(B.from(k, 0), [](Index, Index) { return E(real_t<E>(0)); });
    apply_q(QR, tau, k, /*adjoint=*/false, B);
  }
}

// An upper bound on the condition number of the upper triangle of R, or NaN. W
// is scratch of R's size.
template <typename E>
C10_HOST_DEVICE real_t<E> condition_bound(Matrix<E> R, Matrix<E> W) {
  invert_triangular(R, Triangle::Upper, W);
  real_t<E> of_R(0), of_W(0);
  for (Index j = 0; j < R.cols; ++j) {
    of_R = of_R + sum_of_squares(R.column(j), j + 1);
    of_W = of_W + sum_of_squares(&W(j, j), R.cols - j);
  }
  return sqrt(of_R * of_W);
}

// Bischof's incremental estimate of an extreme singular value of the leading
// blocks of a triangular R: |x^H R| for a unit x that grows with the block.
template <typename E>
struct ExtremeValue {
  using V = real_t<E>;
  bool largest;
  E* x;
  V value;

  BATCHED_INLINE ExtremeValue(bool seek_largest, E* scratch, V corner)
      : largest(seek_largest), x(scratch), value(abs1(corner)) {
    x[0] = E(V(1));
  }

  // Extends the block by column k, whose diagonal entry is real. The new x is
  // the old one rotated towards e_k, by a singular vector of [[value, alpha],
  // [0, gamma]].
  C10_HOST_DEVICE void extend(const E* column, Index k) {
    E alpha(V(0));
    for (Index i = 0; i < k; ++i) {
      alpha = fmadd(conj(x[i]), column[i], alpha);
    }
    const V scale = scale_for(binade(value + abs1(alpha) + abs1(column[k])));
    alpha = alpha / scale;
    const V f = value / scale, h = real_part(column[k]) / scale;
    const V square = add_square(alpha, V(0)), g = sqrt(square);
    const E phase =
        select(square > V(Precision<E>::kSmallSquare), alpha / g, E(V(1)));

    const V half = (fmadd(f, f, square) - h * h) * V(0.5), cross = g * h;
    const V sum = abs1(half) + sqrt(fmadd(half, half, cross * cross));
    const auto leans_new = V(0) > half;
    const auto G = Rotation<V>::zeroing(
        select(leans_new, cross, sum),
        select(leans_new, sum, cross),
        sum > V(0));
    const E factor = phase * (largest ? G.c : -G.s);
    for (Index i = 0; i < k; ++i) {
      x[i] = x[i] * factor;
    }
    x[k] = E(largest ? G.s : G.c);
    const V high = larger_singular_value(f, g, h);
    value = scale *
        (largest ? high : select(high > V(0), f * abs1(h) / high, V(0)));
  }
};

// Solves as gelsy does. It factors A P = Q R with column pivoting, and keeps as
// many rows of R as give a leading block with an estimated condition number
// within 1 / rcond.
template <typename E>
class PivotedQr {
  using V = real_t<E>;

 public:
  // The object goes on using the memory of A, of T, which is n x min(m, n), and
  // of `work`, which has 5 min(m, n) entries.
  C10_HOST_DEVICE PivotedQr(Matrix<E> A, V rcond, Matrix<E> T, E* work)
      : A_(A),
        T_(T),
        tau_(work),
        tau_T_(work + T.cols),
        pivots_(reinterpret_cast<V*>(work + 2 * T.cols)) {
    const Index steps = T.cols;
    qr_factor_with_pivoting(A, tau_, pivots_);

    const V corner = real_part(A(0, 0));
    ExtremeValue<E> high(true, work + 3 * steps, corner),
        low(false, work + 4 * steps, corner);
    auto growing = abs1(corner) > V(0);
    rank = select(growing, V(1), V(0));
    for (Index k = 1; k < steps; ++k) {
      high.extend(A.column(k), k);
      low.extend(A.column(k), k);
      growing = growing & !(high.value * rcond > low.value);
      rank = select(growing, rank + V(1), rank);
    }

    // The rows of R that are kept form a wide system of full rank. Lanes differ
    // in rank, so the other rows are not dropped but made rows of the identity,
    // and solve() sets their right-hand sides to zero.
    assign(T, [&](Index i, Index j) {
      return i < j ? E(V(0)) : select(rank > V(j), conj(A(j, i)), E(V(0)));
    });
    qr_factor(T, tau_T_);
    for (Index k = 0; k < steps; ++k) {
      T(k, k) = select(rank > V(k), T(k, k), E(V(1)));
    }
  }

  C10_HOST_DEVICE void solve(Matrix<E> B) const {
    const Index steps = T_.cols;
    apply_q(A_, tau_, steps, /*adjoint=*/true, B.top_left(A_.rows, B.cols));
    assign(B.top_left(steps, B.cols), [&](Index i, Index j) {
      return select(rank > V(i), B(i, j), E(V(0)));
    });
    const Matrix<E> X = B.top_left(A_.cols, B.cols);
    solve_full_rank(T_, tau_T_, /*wide=*/true, X);
    swap_rows(RowSwaps<V>{pivots_, steps}, /*undo=*/true, X);
  }

  V rank;

 private:
  Matrix<E> A_, T_;
  E *tau_, *tau_T_;
  V* pivots_;
};

// Solves as gelss does, from A = left diag(s) right^H and its first `rank`
// singular values. C is scratch memory with min(m, n) rows and as many columns
// as B.
template <typename E>
C10_HOST_DEVICE void solve_by_svd(
    Matrix<E> left,
    const real_t<E>* s,
    Matrix<E> right,
    real_t<E> rank,
    Matrix<E> C,
    Matrix<E> B) {
  using V = real_t<E>;
  multiply(
      adjoint(left), B.top_left(left.rows, B.cols), [&](Index i, Index j, E x) {
        C(i, j) = select((rank > V(i)) & (s[i] > V(0)), x / s[i], E(V(0)));
      });
  multiply(right, C.top_left(C.rows, B.cols), [&](Index i, Index j, E x) {
    B(i, j) = x;
  });
}

} // namespace at::native::batched
