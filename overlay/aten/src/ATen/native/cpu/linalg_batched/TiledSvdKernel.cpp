#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledSvd.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/ColumnReflectors.h>
#include <ATen/native/cpu/linalg_batched/ColumnRotations.h>

// See Note [Sharing the sweeps].

namespace at::native::batched {
namespace {

// Some reflectors, which are the first columns of H.
template <typename E>
struct Reflectors {
  Matrix<E> H;
  std::array<number_t<E>, kMaxTiledSide> tau{};
};

// gebrd on left.H. It calls found(k, d, e) for each row of the bidiagonal.
// `spread` has room for one entry for each column.
template <typename E, typename Found>
void bidiagonalize(
    Reflectors<E>& left,
    Reflectors<E>& right,
    E* spread,
    const Found& found) {
  using V = real_t<E>;
  const Matrix<E> A = left.H;
  const int64_t n = A.cols;
  for (int64_t k = 0; k < n; ++k) {
    const auto down = reduce_column_from(A, k);
    left.tau[k] = down.tau;
    if (k + 1 == n) {
      found(k, real_part(down.beta), 0);
      break;
    }
    E* const v = right.H.column(k);
    std::fill_n(v, right.H.rows, E(V(0)));
    for (int64_t j = k + 1; j < n; ++j) {
      set_number(v, j, number_at(A.column(j), k));
    }
    const auto across = make_column_reflector(v, right.H.rows, k + 1);
    right.tau[k] = across.tau;
    found(k, real_part(down.beta), real_part(across.beta));
    for (int64_t j = k + 1; j < n; ++j) {
      spread[j] = in_every_lane<E>(number_at(v, j));
    }
    // This also changes some rows above k + 1, which are not read again.
    reflect_rows(
        spread + k + 1,
        in_every_lane<E>(conj(across.tau)),
        A.from((k + 1) / V::kLanes, k + 1));
  }
}

template <typename E>
class TiledSvd {
  using V = real_t<E>;
  using S = number_t<E>;
  using T = real_t<S>;

 public:
  TiledSvd(
      const MatrixBatch& A,
      const MatrixBatch& values,
      const std::optional<SingularVectors>& vectors,
      const MatrixBatch& info,
      int64_t sweeps)
      : A_(A),
        values_(values),
        info_(info),
        vectors_(vectors),
        n_(A.cols),
        sweeps_(sweeps),
        A_in_(A) {
    if (vectors) {
      prepare_pages(vectors->U);
      prepare_pages(vectors->W);
      U_ = U_out_.emplace(vectors->U).add_to(layout_);
      W_ = W_out_.emplace(vectors->W).add_to(layout_);
    }
    group_size_ =
        matrices_per_sweep<E>(A.count, U_.rows * U_.cols + W_.rows * W_.cols);
    all_U_ = layout_.add(U_.rows, U_.cols * group_size_);
    all_W_ = layout_.add(W_.rows, W_.cols * group_size_);
  }

  void run() const {
    for_each_with_scratch<E>(
        at::divup(A_.count, group_size_),
        layout_,
        group_size_ * n_ * n_ * (3 * matrix_.rows + 12 * U_.rows + 40),
        [&](int64_t group, E* scratch) {
          const int64_t first = group * group_size_;
          solve({first, std::min(group_size_, A_.count - first)}, scratch);
        });
  }

 private:
  void solve(Group group, E* scratch) const {
    V *const d = diagonal_.reals_in(scratch),
             *const e = superdiagonal_.reals_in(scratch);
    std::fill_n(d, n_, V(0));
    std::fill_n(e, n_, V(0));
    std::vector<Basis<V>> U, W;
    U.reserve(vectors_ ? group.count : 0);
    W.reserve(U.capacity());
    V scales(1), reduced(0);
    const bool transposed = vectors_ && vectors_->transposed;
    for (int64_t lane = 0; lane < group.count; ++lane) {
      const int64_t index = group.first + lane;
      const auto own = [&](Region all, Region one) {
        return all.in(scratch)
            .from(0, lane * one.cols)
            .top_left(one.rows, one.cols);
      };
      scales.reg[lane] = load(index, matrix_.in(scratch));
      reduce(
          scratch, own(all_U_, U_), own(all_W_, W_), [&](int64_t k, T a, T b) {
            d[k].reg[lane] = a;
            e[k].reg[lane] = b;
          });
      if (vectors_) {
        U.emplace_back(own(all_U_, U_));
        W.emplace_back(own(all_W_, W_));
        const Vectors<S> input{
            A_.matrix<S>(index), A_.rows, n_, A_.row_stride, A_.col_stride};
        reduced.reg[lane] = svd_signs_of(input, transposed).reduced;
      }
    }
    const auto stuck = solve_bidiagonal(
        d,
        e,
        n_,
        Bases<V>(U, U_.rows),
        Bases<V>(W, W_.rows),
        sweeps_,
        reduced > V(0),
        transposed);
    const auto failed = stuck | !(scales > V(0));
    finish(Matrix<V>{d, n_, 1, n_}, scales, failed);
    const V statuses = select(failed, V(1), V(0));
    for (int64_t lane = 0; lane < group.count; ++lane) {
      const int64_t index = group.first + lane;
      const T status = number_at(&statuses, lane);
      *info_.matrix<int32_t>(index) = status > 0;
      for (int64_t k = 0; k < n_; ++k) {
        values_.matrix<T>(index)[k * values_.row_stride] =
            number_at(d + k, lane);
      }
      const auto store = [&](Basis<V>& basis, const auto& out, Matrix<E> X) {
        for (int64_t j = 0; j < X.cols; ++j) {
          const Matrix<V> x = basis.column(j);
          std::copy_n(x.data, x.rows, reinterpret_cast<V*>(X.column(j)));
        }
        finish(X, V(1), V(status) > V(0));
        out->store(index, X);
      };
      if (vectors_) {
        store(U[lane], U_out_, U_.in(scratch));
        store(W[lane], W_out_, W_.in(scratch));
      }
    }
  }

  // Scales a matrix as Note [Iterating in lanes] expects, and returns the
  // scale. If the matrix is not finite, it becomes zero and the scale is NaN.
  T load(int64_t index, Matrix<E> A) const {
    A_in_.load(index, A);
    const T scale =
        bring_into_range(A, Precision<T>::kLarge, Precision<T>::kLarge);
    if (std::isnan(scale)) {
      assign(A, [](int64_t, int64_t) { return E(V(0)); });
    }
    return scale;
  }

  // Writes the loaded matrix as U B W^T, and passes B to `found`.
  template <typename Found>
  void reduce(E* scratch, Matrix<E> U, Matrix<E> W, const Found& found) const {
    const bool by_qr = reduces_by_qr<E>(A_.rows, n_);
    Reflectors<E> qr{matrix_.in(scratch)}, right{right_.in(scratch)},
        left{(by_qr ? triangle_ : matrix_).in(scratch)};
    if (by_qr) {
      factor_by_reflectors(qr.H, n_, qr.tau.data(), left.H);
    }
    bidiagonalize(left, right, spread_.in(scratch).data, found);
    if (!vectors_) {
      return;
    }
    form_from_reflectors(right.H, n_ - 1, right.tau.data(), W, /*border=*/1);
    if (!by_qr) {
      form_from_reflectors(left.H, n_, left.tau.data(), U);
      return;
    }
    for (int64_t j = 0; j < U.cols; ++j) {
      set_unit_vector(U.column(j), U.rows, j);
    }
    form_from_reflectors(
        left.H, n_, left.tau.data(), U.top_left(left.H.rows, n_));
    for (int64_t k = n_ - 1; k >= 0; --k) {
      reflect_from_row(qr.H.column(k), k, qr.tau[k], U);
    }
  }

  const MatrixBatch &A_, &values_, &info_;
  const std::optional<SingularVectors>& vectors_;
  int64_t n_, sweeps_, group_size_ = 1;
  ColumnTransfer<E> A_in_;
  std::optional<ColumnTransfer<E>> U_out_, W_out_;
  ScratchLayout layout_;
  Region matrix_ = A_in_.add_to(layout_),
         triangle_ = layout_.add(at::divup(n_, V::kLanes), n_),
         right_ = layout_.add(triangle_.rows, n_), spread_ = layout_.add(n_, 1),
         diagonal_ = layout_.add(n_, 1), superdiagonal_ = layout_.add(n_, 1);
  // The vectors of one matrix on their way out, and those of the whole group.
  Region U_, W_, all_U_, all_W_;
};

void tiled_svd(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const std::optional<SingularVectors>& vectors,
    const MatrixBatch& info,
    int64_t sweeps) {
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(A.dtype, "tiled_svd", [&] {
    TiledSvd<entry_t<scalar_t>>(A, S, vectors, info, sweeps).run();
  });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_svd_stub, tiled_svd)

} // namespace at::native
