#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledQr.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/ColumnReflectors.h>

namespace at::native::batched {
namespace {

template <typename E>
void factor(const MatrixBatch& A, const MatrixBatch* Q, const MatrixBatch& R) {
  const ColumnTransfer<E> A_in(A), R_out(R);
  std::optional<ColumnTransfer<E>> Q_out;
  ScratchLayout layout;
  const Region matrix = A_in.add_to(layout), triangle = R_out.add_to(layout),
               product = Q ? Q_out.emplace(*Q).add_to(layout) : Region{};
  prepare_pages(R);
  if (Q) {
    prepare_pages(*Q);
  }
  const int64_t steps = std::min(A.rows, A.cols);
  for_each_with_scratch<E>(
      A.count,
      layout,
      (matrix.rows + 4) * (A.cols + product.cols) * steps,
      [&](int64_t index, E* scratch) {
        std::array<number_t<E>, kMaxTiledSide> tau;
        const Matrix<E> H = matrix.in(scratch);
        A_in.load(index, H);
        factor_by_reflectors(H, steps, tau.data(), triangle.in(scratch));
        R_out.store(index, triangle.in(scratch));
        if (Q) {
          form_from_reflectors(H, steps, tau.data(), product.in(scratch));
          Q_out->store(index, product.in(scratch));
        }
      });
}

void tiled_qr(
    const MatrixBatch& A,
    const MatrixBatch* Q,
    const MatrixBatch& R) {
  AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(
      A.dtype, "tiled_qr", [&] { factor<entry_t<scalar_t>>(A, Q, R); });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_qr_stub, tiled_qr)

} // namespace at::native
