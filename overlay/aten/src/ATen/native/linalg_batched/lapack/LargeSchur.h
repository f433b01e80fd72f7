#pragma once

#include <ATen/native/linalg_batched/algorithms/HeavySteps.h>
#include <ATen/native/linalg_batched/lapack/Gemm.h>
#include <ATen/native/linalg_batched/lapack/Lapack.h>

#include <optional>
#include <utility>
#include <vector>

// The Schur form of one large matrix, with most of the work in the products of
// BLAS. A torch need not link LAPACK's own routines for it.
//
// The iteration is that of Braman, Byers and Mathias. Each sweep chases a chain
// of bulges through a small window, and then updates the rest of the matrix by
// products. Before a sweep, the Schur form of the last rows shows which values
// have converged already, and its other values are the shifts.

#if AT_BUILD_WITH_LAPACK()

namespace at::native::batched {

// update() by BLAS.
template <typename E>
void update_by_blas(Matrix<E> C, Update how, Factor<E> A, Factor<E> B) {
  using T = real_t<E>;
  std::optional<SerialLapackGuard> guard;
  std::optional<SerialOpenBlasGuard> openblas_guard;
  if (at::in_parallel_region()) {
    guard.emplace();
    openblas_guard.emplace();
  }
  const auto operand = [](Factor<E> M) {
    return GemmOperand<E>{
        M.data, M.conjugated ? M.down : M.right, M.conjugated};
  };
  const bool adds = how == Update::Add || how == Update::Subtract,
             negates = how == Update::Negative || how == Update::Subtract;
  gemm(C, T(negates ? -1 : 1), operand(A), operand(B), A.cols, adds);
}

template <typename E>
class LargeSchur {
  using T = real_t<E>;

  struct Owned : Matrix<E> {
    std::vector<E> entries;

    Owned(Index height, Index width) : entries((height | 1) * width, E(T(0))) {
      static_cast<Matrix<E>&>(*this) = {
          entries.data(), height, width, height | 1};
    }
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
  };

 public:
  LargeSchur(Matrix<E> A, Matrix<E> Z, Index sweeps)
      : H_(A), Z_(Z), n_(A.rows), sweeps_(sweeps) {}

  // A := Z^H A Z, with the blocks that reduce_to_schur leaves. Returns false if
  // the iteration does not converge.
  bool run() {
    constexpr Index kPanel = 32, kSmallBlock = 100, kMostIdleSweeps = 8;
    set_identity(Z_);
    for (Index k = 0; k + 1 < n_; k += kPanel) {
      reduce_panel(k, std::min(kPanel, n_ - 1 - k));
    }
    Index idle = 0, old_size = 0;
    for (Index end = n_; end > 0;) {
      const Index begin = start_of_block(end), size = end - begin;
      idle = size == old_size ? idle + 1 : 0;
      old_size = size;
      // The plain iteration has the odd shifts for a block that does not split.
      if (size <= kSmallBlock || idle == kMostIdleSweeps) {
        if (!finish_block(begin, end)) {
          return false;
        }
        end = begin;
        old_size = 0;
        continue;
      }
      const Index bulges = std::clamp<Index>(size / 32, 6, 24),
                  width = 4 * bulges, found = deflate_early(end, width, bulges);
      if (8 * found < width) {
        sweep(begin, end - found);
      }
    }
    return true;
  }

 private:
  static Matrix<E> columns(Matrix<E> M, Index first, Index count) {
    return M.from(0, first).top_left(M.rows, count);
  }

  static void copy(Matrix<E> from, Matrix<E> to) {
    assign(to, [&](Index i, Index j) { return from(i, j); });
  }

  // Brings `width` columns from k to Hessenberg form. Their reflectors make up
  // I - W V^H, and Y is A W.
  void reduce_panel(Index k, Index width) {
    const Index height = n_ - k - 1;
    const Owned V(height, width), W(height, width), Y(n_, width),
        small(width, n_);
    const Matrix<E> below = H_.from(k + 1, 0);
    // Transforms some columns from j by the first `count` reflectors.
    const auto transform = [&](Index j, Index number, Index count) {
      const Matrix<E> rows_of_V = V.from(j - k - 1, 0).top_left(number, count),
                      target = columns(below, j, number),
                      overlap = small.top_left(count, number);
      update_by_blas<E>(
          columns(H_, j, number),
          Update::Subtract,
          columns(Y, 0, count),
          adjoint(rows_of_V));
      update_by_blas<E>(
          overlap, Update::Product, adjoint(columns(W, 0, count)), target);
      update_by_blas<E>(
          target, Update::Subtract, columns(V, 0, count), overlap);
    };
    for (Index i = 0; i < width; ++i) {
      if (i > 0) {
        transform(k + i, 1, i);
      }
      E* const x = &below(i, k + i);
      const E tau = make_reflector(x, height - i);
      V(i, i) = E(T(1));
      for (Index r = 1; r < height - i; ++r) {
        V(i + r, i) = std::exchange(x[r], E(T(0)));
      }
      const Matrix<E> v = columns(V, i, 1), overlap = small.top_left(i, 1);
      update_by_blas<E>(overlap, Update::Product, adjoint(columns(V, 0, i)), v);
      copy(v, columns(W, i, 1));
      update_by_blas<E>(
          columns(Y, i, 1),
          Update::Product,
          H_.from(0, k + i + 1),
          v.from(i, 0));
      for (const Matrix<E>& M : {Matrix<E>(W), Matrix<E>(Y)}) {
        update_by_blas<E>(
            columns(M, i, 1), Update::Subtract, columns(M, 0, i), overlap);
        columns_of(M).multiply(i, tau);
      }
    }
    transform(k + width, n_ - k - width, width);
    update_by_blas<E>(Y, Update::Product, Z_.from(0, k + 1), W);
    update_by_blas<E>(Z_.from(0, k + 1), Update::Subtract, Y, adjoint<E>(V));
  }

  T tiny() const {
    return Precision<E>::kSmallSquare * n_;
  }

  // The first row of the unreduced block that ends at `end`.
  Index start_of_block(Index end) const {
    for (Index k = end - 1; k > 0; --k) {
      if (detail::is_negligible(H_, k - 1, tiny(), /*least_gap=*/T(0))) {
        H_(k, k - 1) = E(T(0));
        return k;
      }
    }
    return 0;
  }

  // U has transformed the square of H that starts at `first`. This applies it
  // to the rows above that square, to the columns beside it, and to Z.
  void transform_the_rest(Index first, Matrix<E> U) const {
    const Index width = U.rows, last = first + width;
    const Matrix<E> above = columns(H_, first, width).top_left(first, width);
    const Owned tall(n_, width), wide(width, n_ - last);
    for (const Matrix<E>& M : {above, columns(Z_, first, width)}) {
      update_by_blas<E>(tall.top_left(M.rows, width), Update::Product, M, U);
      copy(tall, M);
    }
    if (last < n_) {
      const Matrix<E> beside = H_.from(first, last).top_left(width, n_ - last);
      update_by_blas<E>(wide, Update::Product, adjoint(U), beside);
      copy(wide, beside);
    }
  }

  bool finish_block(Index begin, Index end) const {
    const Index size = end - begin;
    if (size <= (is_complex_v<E> ? 1 : 2)) {
      return true;
    }
    const Owned U(size, size);
    set_identity<E>(U);
    const bool failed = reduce_to_schur<E>(
        H_.from(begin, begin).top_left(size, size), U, sweeps_);
    transform_the_rest(begin, U);
    return !failed;
  }

  // In the basis of its Schur form, the last square of this width is tied to
  // the rest by one column, the spike. Where that ends in negligible entries,
  // the values have converged. Returns their number, and chooses the shifts.
  Index deflate_early(Index end, Index width, Index bulges) {
    const Index first = end - width;
    const Matrix<E> square = H_.from(first, first).top_left(width, width);
    const Owned bordered(width + 1, width + 1), U(width, width);
    const Matrix<E> S = bordered.from(1, 1);
    E* const spike = &bordered(1, 0);
    copy(square, S);
    set_identity<E>(U);
    shifts_.clear();
    if (reduce_to_schur<E>(S, U, sweeps_)) {
      return 0;
    }
    for (Index i = 0; i < width; ++i) {
      spike[i] = conj(U(0, i)) * H_(first, first - 1);
    }
    Index kept = width;
    for (Index last = width - 1, k = 0; last >= 0; last = k - 1) {
      k = last > 0 && abs1(S(last, last - 1)) > 0 ? last - 1 : last;
      const Complex<T> value = k == last
          ? Complex<T>(S(k, k))
          : detail::shift_of(
                detail::TwoByTwo<E>{
                    S(k, k), S(k, last), S(last, k), S(last, last)});
      const T limit = larger(2 * Precision<E>::kEps * abs1(value), tiny());
      if (kept == last + 1 &&
          larger(abs1(spike[k]), abs1(spike[last])) <= limit) {
        spike[k] = spike[last] = E(T(0));
        kept = k;
      } else if (static_cast<Index>(shifts_.size()) < bulges) {
        shifts_.push_back(value);
      }
    }
    if (kept < width) {
      const Owned Q(width + 1, width + 1), both(width, width), tau(width, 1);
      reduce_to_hessenberg<E>(bordered, Q, tau.data);
      update_by_blas<E>(both, Update::Product, U, Q.from(1, 1));
      copy(S, square);
      H_(first, first - 1) = spike[0];
      transform_the_rest(first, both);
    }
    return width - kept;
  }

  // At the time t, the bulge b takes its step at the row t - 3 b.
  void sweep(Index begin, Index end) const {
    const auto bulges = static_cast<Index>(shifts_.size());
    const Index length = 3 * bulges;
    for (Index from = begin; bulges > 0 && from < end + length - 4;
         from += length) {
      const Index first = std::max(from - length + 2, begin),
                  size = std::min(from + length + 3, end) - first;
      const Matrix<E> H = H_.from(first, first).top_left(size, size);
      const Owned U(size, size);
      set_identity<E>(U);
      for (Index t = from; t < from + length; ++t) {
        for (Index b = 0; b < bulges; ++b) {
          const Index row = t - 3 * b, k = row - first;
          // An earlier bulge may have split off the first row.
          if (row < begin || row + 1 >= end ||
              (row == begin && abs1(H(1, 0)) <= tiny())) {
            continue;
          }
          if (!is_complex_v<E> && row + 2 < end) {
            detail::chase<is_complex_v<E> ? 2 : 3, E>(
                H, U, k, true, row == begin, shifts_[b], 0, size);
          } else {
            detail::chase<2, E>(
                H, U, k, true, row == begin, shifts_[b], 0, size);
          }
        }
      }
      transform_the_rest(first, U);
    }
  }

  Matrix<E> H_, Z_;
  Index n_, sweeps_;
  std::vector<Complex<T>> shifts_;
};

// See Note [Heavy steps].
template <typename E>
struct HeavySteps<E, std::enable_if_t<std::is_floating_point_v<real_t<E>>>> {
  static void multiply(Matrix<E> C, Update how, Factor<E> A, Factor<E> B) {
    constexpr Index kLeastWork = 12 * 12 * 12;
    if (C.rows * C.cols * A.cols < kLeastWork) {
      update(C, how, A, B);
    } else {
      update_by_blas(C, how, A, B);
    }
  }

  static bool reduce(Matrix<E> A, Matrix<E> Z, E* tau, Index sweeps) {
    constexpr Index kLeastSide = 128;
    return A.rows < kLeastSide ? reduce_plainly(A, Z, tau, sweeps)
                               : !LargeSchur<E>(A, Z, sweeps).run();
  }
};

} // namespace at::native::batched

#endif
