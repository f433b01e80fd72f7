#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledEigh.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/ColumnReflectors.h>
#include <ATen/native/cpu/linalg_batched/ColumnRotations.h>
#include <ATen/native/linalg_batched/algorithms/Grading.h>
#include <ATen/native/linalg_batched/algorithms/Signs.h>
#include <ATen/native/linalg_batched/algorithms/Tridiagonal.h>

// See Note [Sharing the sweeps].

namespace at::native::batched {
namespace {

// sytrd on a matrix that has both of its triangles. It leaves the reflector of
// step k in column k, and calls found(k, d, e, tau). `pair` has two columns.
template <typename V, typename Found>
void tridiagonalize(Matrix<V> A, Matrix<V> pair, const Found& found) {
  using T = number_t<V>;
  const int64_t n = A.cols;
  for (int64_t k = 0; k + 1 < n; ++k) {
    const T diagonal = number_at(A.column(k), k);
    const auto [tau, beta] = make_column_reflector(A.column(k), A.rows, k + 1);
    found(k, diagonal, beta, tau);
    if (tau == 0) {
      continue;
    }
    const int64_t first = (k + 1) / V::kLanes;
    const Matrix<V> rest = A.from(first, k + 1), both = pair.from(first, 0);
    V *const v = both.column(0), *const w = both.column(1);
    std::copy_n(&A(first, k), rest.rows, v);
    const Matrix<T> numbers = numbers_of(pair, n);
    subtract_product<Products::FromZero>(
        both.from(0, 1), rest, {&numbers(k + 1, 0), rest.cols, 1, 1, 0});
    w[0] = select(row_numbers<V>(first) > V(k), w[0], V(0));
    V along(0);
    for (int64_t i = 0; i < rest.rows; ++i) {
      w[i] = w[i] * V(-tau);
      along = fmadd(w[i], v[i], along);
    }
    along = V(tau * sum_of_lanes(along) / 2);
    for (int64_t i = 0; i < rest.rows; ++i) {
      w[i] = fnmadd(along, v[i], w[i]);
    }
    subtract_product(
        rest, both, {&numbers(k + 1, 1), 2, rest.cols, -numbers.ld, 1});
  }
  found(n - 1, number_at(A.column(n - 1), n - 1), T(0), T(0));
}

template <typename V>
class TiledEigh {
  using T = number_t<V>;

 public:
  TiledEigh(
      const MatrixBatch& A,
      const MatrixBatch& L,
      const MatrixBatch* Q,
      const MatrixBatch& info,
      int64_t sweeps)
      : L_(L),
        info_(info),
        n_(A.rows),
        sweeps_(sweeps),
        lower_(A),
        upper_(A.transposed()) {
    if (Q) {
      prepare_pages(*Q);
      Q_.emplace(*Q);
    }
    group_size_ = matrices_per_sweep<V>(A.count, Q ? matrix_.rows * n_ : 0);
    bases_ = layout_.add(matrix_.rows, Q ? n_ * group_size_ : 0);
  }

  void run() const {
    for_each_with_scratch<V>(
        at::divup(L_.count, group_size_),
        layout_,
        group_size_ * n_ * n_ * (4 * matrix_.rows + 20),
        [&](int64_t group, V* scratch) {
          const int64_t first = group * group_size_;
          solve({first, std::min(group_size_, L_.count - first)}, scratch);
        });
  }

 private:
  // What is undone once a matrix is diagonal.
  struct Preparation {
    T scale;
    bool is_reduced, is_sorted;
    std::array<int, kMaxTiledSide> origin;
  };

  void solve(Group group, V* scratch) const {
    const Matrix<V> bands = bands_.in(scratch);
    assign(bands, [](int64_t, int64_t) { return V(0); });
    std::vector<Basis<V>> storage;
    storage.reserve(Q_ ? group.count : 0);
    std::array<Preparation, V::kLanes> preparations;
    V scales(1), reduced(0);
    for (int64_t lane = 0; lane < group.count; ++lane) {
      const Matrix<V> A = load(group.first + lane, scratch, preparations[lane]);
      scales.reg[lane] = preparations[lane].scale;
      reduced.reg[lane] = preparations[lane].is_reduced;
      std::array<T, kMaxTiledSide> taus;
      tridiagonalize(A, pair_.in(scratch), [&](int64_t k, T d, T e, T tau) {
        bands(k, 0).reg[lane] = d;
        bands(k, 1).reg[lane] = e;
        taus[k] = tau;
      });
      if (Q_) {
        const Matrix<V> Q =
            bases_.in(scratch).from(0, lane * n_).top_left(matrix_.rows, n_);
        form_from_reflectors(A, n_ - 1, taus.data(), Q, /*border=*/1);
        storage.emplace_back(Q);
      }
    }
    const Bases<V> bases(storage, Q_ ? matrix_.rows : 0);
    const auto stuck = solve_tridiagonal(
        bands.column(0),
        bands.column(1),
        n_,
        reduced > V(0),
        bases,
        sweeps_,
        [&](auto mask, int64_t p, int64_t q) {
          swap_columns(mask, bases, p, q);
        });
    const auto failed = stuck | !(scales > V(0));
    finish(bands.top_left(n_, 1), scales, failed);
    const V statuses = select(failed, V(1), V(0));
    for (int64_t lane = 0; lane < group.count; ++lane) {
      const int64_t index = group.first + lane;
      const T status = number_at(&statuses, lane);
      *info_.matrix<int32_t>(index) = status > 0;
      for (int64_t k = 0; k < n_; ++k) {
        L_.matrix<T>(index)[k * L_.row_stride] = number_at(&bands(k, 0), lane);
      }
      if (Q_) {
        const Matrix<V> Q = matrix_.in(scratch);
        for (int64_t k = 0; k < n_; ++k) {
          arrange(
              bases.of[lane].column(k).data,
              preparations[lane],
              V(status) > V(0),
              Q.from(0, k).top_left(Q.rows, 1));
        }
        Q_->store(index, Q);
      }
    }
  }

  // Returns the whole symmetric matrix, scaled as Note [Iterating in lanes]
  // expects and sorted as in Note [Graded matrices]. It is zero if the input is
  // not finite.
  Matrix<V> load(int64_t index, V* scratch, Preparation& preparation) const {
    const Matrix<V> A = matrix_.in(scratch), other = spare_.in(scratch);
    lower_.load(index, A);
    upper_.load(index, other);
    assign(A, [&](int64_t i, int64_t j) {
      return select(V(j) > row_numbers<V>(i), other(i, j), A(i, j));
    });
    preparation.scale =
        bring_into_range(A, Precision<T>::kLarge, Precision<T>::kLarge);
    if (std::isnan(preparation.scale)) {
      assign(A, [](int64_t, int64_t) { return V(0); });
    }
    const Matrix<T> numbers = numbers_of(A, n_);
    preparation.is_reduced =
        has_small_blocks(columns_of(numbers), /*hermitian=*/true);
    preparation.is_sorted = !preparation.is_reduced &&
        is_graded(n_, [&](int64_t k) { return numbers(k, k); });
    if (!preparation.is_sorted) {
      return A;
    }
    auto& origin = preparation.origin;
    std::array<T, kMaxTiledSide> sizes;
    for (int k = 0; k < n_; ++k) {
      origin[k] = k;
      sizes[k] = abs1(numbers(k, k));
    }
    sort(
        sizes.data(),
        n_,
        /*descending=*/true,
        [&](bool swaps, int64_t p, int64_t q) {
          if (swaps) {
            std::swap(origin[p], origin[q]);
          }
        });
    assign(numbers_of(other, n_), [&](int64_t i, int64_t j) {
      return numbers(origin[i], origin[j]);
    });
    return other;
  }

  // Copies an eigenvector to a column, with its rows in order and its sign.
  void arrange(
      const V* x,
      const Preparation& preparation,
      mask_t<V> failed,
      Matrix<V> column) const {
    const Matrix<T> numbers = numbers_of(column, n_);
    std::copy_n(x, column.rows, column.data);
    for (int64_t i = 0; preparation.is_sorted && i < n_; ++i) {
      numbers(preparation.origin[i], 0) = number_at(x, i);
    }
    const T sign = preparation.is_reduced
        ? 1
        : detail::leading_phase(columns_of(numbers), 0);
    finish(column, V(sign), failed);
  }

  const MatrixBatch &L_, &info_;
  int64_t n_, sweeps_, group_size_ = 1;
  ColumnTransfer<V> lower_, upper_;
  std::optional<ColumnTransfer<V>> Q_;
  ScratchLayout layout_;
  Region matrix_ = lower_.add_to(layout_), spare_ = lower_.add_to(layout_),
         pair_ = layout_.add(matrix_.rows, 2), bands_ = layout_.add(n_, 2),
         bases_{};
};

void tiled_eigh(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch* Q,
    const MatrixBatch& info,
    int64_t sweeps) {
  AT_DISPATCH_FLOATING_TYPES(A.dtype, "tiled_eigh", [&] {
    TiledEigh<Simd<scalar_t>>(A, L, Q, info, sweeps).run();
  });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_eigh_stub, tiled_eigh)

} // namespace at::native
