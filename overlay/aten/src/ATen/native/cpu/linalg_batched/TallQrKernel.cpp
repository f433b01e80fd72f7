#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TallQr.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/ColumnReflectors.h>

// See Note [Tall matrices].

namespace at::native::batched {
namespace {

template <typename S>
S& entry_of(const MatrixBatch& batch, int64_t index, int64_t i, int64_t j) {
  return batch.matrix<S>(index)[i * batch.row_stride + j * batch.col_stride];
}

template <typename E>
class TallFactorization {
  using V = real_t<E>;
  using S = number_t<E>;
  using T = real_t<S>;
  using Product = ReflectorProduct<E, kMaxTallColumns>;
  // The columns that are factored one by one, before they join the product.
  static constexpr int64_t kWidth = 4;

 public:
  explicit TallFactorization(const TallQr& call)
      : call_(call),
        m_(call.A.rows),
        n_(call.A.cols),
        A_(call.A),
        matrix_(A_.add_to(layout_)) {
    if (call.sides) {
      sides_ = B_.emplace(call.sides->B).add_to(layout_);
    }
    if (call.Q) {
      prepare_pages(*call.Q);
      Q_.emplace(call.Q->first_columns(n_));
    }
    if (call.Q && call.Q->cols > n_) {
      const int64_t width = std::min(kPanel, call.Q->cols - n_);
      panel_ = rest_.emplace(call.Q->first_columns(width)).add_to(layout_);
    }
  }

  void run() const {
    const int64_t columns = n_ + sides_.cols + (Q_ ? call_.Q->cols : 0);
    for_each_with_scratch<E>(
        call_.A.count,
        layout_,
        (matrix_.rows + 8) * columns * (n_ + 4),
        [&](int64_t index, E* scratch) { factor(index, scratch); });
  }

 private:
  static T keep_in_range(Matrix<E> A) {
    return bring_into_range(
        A, Precision<T>::kSmallSquare, Precision<T>::kLargeSquare);
  }

  void factor(int64_t index, E* scratch) const {
    const Matrix<E> H = matrix_.in(scratch);
    A_.load(index, H);
    if (call_.scale) {
      *call_.scale->template matrix<T>(index) = keep_in_range(H);
    }
    Product Q(H);
    for (int64_t first = 0; first < n_; first += kWidth) {
      const Matrix<E> panel =
          H.from(0, first).top_left(H.rows, std::min(kWidth, n_ - first));
      if (first > 0) {
        Q.apply_adjoint(panel);
      }
      S tau[kWidth];
      for (int64_t j = 0; j < panel.cols; ++j) {
        tau[j] = reduce(index, H, first + j);
        reflect_from_row(
            panel.column(j), first + j, conj(tau[j]), panel.from(0, j + 1));
      }
      if (first + kWidth < n_ || B_ || Q_) {
        Q.extend(tau, panel.cols);
      }
    }
    if (B_) {
      reduce_sides(index, Q, sides_.in(scratch));
    }
    // A last panel of a complete Q overlaps the one before it.
    for (int64_t next = n_; rest_ && next < m_; next += panel_.cols) {
      const int64_t first = std::min(next, m_ - panel_.cols);
      Q.form(first, panel_.in(scratch));
      rest_->store(index, panel_.in(scratch), first);
    }
    if (Q_) {
      Q.form(0, H);
      Q_->store(index, H);
    }
  }

  // Stores column k of R, and leaves its reflector in H. Returns its tau.
  S reduce(int64_t index, Matrix<E> H, int64_t k) const {
    for (int64_t i = 0; i < call_.R.rows; ++i) {
      entry_of<S>(call_.R, index, i, k) =
          i < k ? number_at(H.column(k), i) : S(T(0));
    }
    std::fill_n(H.column(k), k / V::kLanes, E(V(0)));
    const auto reflector = make_column_reflector(H.column(k), H.rows, k);
    entry_of<S>(call_.R, index, k, k) = reflector.beta;
    return reflector.tau;
  }

  void reduce_sides(int64_t index, Product& Q, Matrix<E> B) const {
    const TallQr::Sides& sides = *call_.sides;
    B_->load(index, B);
    for (int64_t j = 0; j < B.cols; ++j) {
      entry_of<T>(sides.scales, index, 0, j) =
          keep_in_range(B.from(0, j).top_left(B.rows, 1));
    }
    Q.apply_adjoint(B);
    for (int64_t j = 0; j < B.cols; ++j) {
      for (int64_t i = 0; i < n_; ++i) {
        entry_of<S>(sides.C, index, i, j) = number_at(B.column(j), i);
      }
      if (sides.residuals) {
        const T scale = entry_of<T>(sides.scales, index, 0, j),
                poison = *call_.scale->template matrix<T>(index) * 0;
        entry_of<T>(*sides.residuals, index, 0, j) =
            squares_from(B.column(j), B.rows, n_) * scale * scale + poison;
      }
    }
  }

  const TallQr& call_;
  int64_t m_, n_;
  ScratchLayout layout_;
  ColumnTransfer<E> A_;
  std::optional<ColumnTransfer<E>> B_, Q_, rest_;
  Region matrix_, sides_{}, panel_{};
};

void tall_qr(const TallQr& call) {
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(call.A.dtype, "tall_qr", [&] {
    TallFactorization<entry_t<scalar_t>>(call).run();
  });
}

template <typename E>
void multiply(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const MatrixBatch& X) {
  using Number = number_t<E>;
  const ColumnTransfer<E> A_in(A), X_out(X);
  ScratchLayout layout;
  const Region left = A_in.add_to(layout), product = X_out.add_to(layout);
  for_each_with_scratch<E>(
      X.count,
      layout,
      left.rows * (S.rows + 2) * (S.cols + 2),
      [&](int64_t index, E* scratch) {
        std::array<Number, kMaxTallColumns * kMaxTallColumns> numbers;
        const Matrix<Number> negated{numbers.data(), S.rows, S.cols, S.rows};
        assign(negated, [&](int64_t i, int64_t j) {
          return entry_of<Number>(S, index, i, j) * real_t<Number>(-1);
        });
        A_in.load(index, left.in(scratch));
        subtract_product<Products::FromZero>(
            product.in(scratch), left.in(scratch), columns_of(negated));
        X_out.store(index, product.in(scratch));
      });
}

void tall_product(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const MatrixBatch& X) {
  prepare_pages(X);
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      A.dtype, "tall_product", [&] { multiply<entry_t<scalar_t>>(A, S, X); });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tall_qr_stub, tall_qr)
REGISTER_TILED_KERNEL(tall_product_stub, tall_product)

} // namespace at::native
