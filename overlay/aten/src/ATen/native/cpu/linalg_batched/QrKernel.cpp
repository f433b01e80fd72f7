#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Qr.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Householder.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

int64_t qr_cost(int64_t m, int64_t n) {
  return m * n * (std::min(m, n) + 4);
}

template <typename E>
void apply_qr(
    const MatrixBatch& A,
    const MatrixBatch* Q,
    const MatrixBatch& R) {
  const int64_t m = A.rows, n = A.cols, columns = Q ? Q->cols : 0;
  const int64_t zero = scratch_size(m, std::max(n, columns));
  const Transfer<E> A_in(A), Q_out(Q ? *Q : A.first_columns(0));
  const Transfer<E> R_out(
      R, TriangleSlots{/*upper=*/true, scratch_ld(m), zero});
  for_each_group<E>(
      A.count,
      zero + 1,
      qr_cost(m, n) + qr_cost(m, columns),
      [&](Group group, E* scratch) {
        const Matrix<E> QR = scratch_matrix(scratch, m, n);
        ShortColumn<E> tau;
        A_in.load(group, scratch);
        qr_factor(QR, tau.data());
        scratch[zero] = E(real_t<E>(0));
        R_out.store(group, scratch);
        if (Q) {
          form_q(QR, tau.data(), std::min(m, n), QR.top_left(m, columns));
          Q_out.store(group, scratch);
        }
      });
}

template <typename E>
void apply_geqrf(
    const MatrixBatch& A,
    const MatrixBatch& QR,
    const MatrixBatch& tau) {
  const int64_t m = A.rows, n = A.cols;
  const Transfer<E> A_in(A), QR_out(QR), tau_out(tau);
  for_each_group<E>(
      A.count, scratch_size(m, n), qr_cost(m, n), [&](Group group, E* scratch) {
        ShortColumn<E> factors;
        A_in.load(group, scratch);
        qr_factor(scratch_matrix(scratch, m, n), factors.data());
        QR_out.store(group, scratch);
        tau_out.store(group, factors.data());
      });
}

template <typename E>
void apply_householder_product(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    const MatrixBatch& Q) {
  const int64_t m = H.rows, n = H.cols;
  const Transfer<E> H_in(H), tau_in(tau), Q_out(Q);
  for_each_group<E>(
      H.count, scratch_size(m, n), qr_cost(m, n), [&](Group group, E* scratch) {
        const Matrix<E> matrix = scratch_matrix(scratch, m, n);
        ShortColumn<E> factors;
        H_in.load(group, scratch);
        tau_in.load(group, factors.data());
        form_q(matrix, factors.data(), tau.rows, matrix);
        Q_out.store(group, scratch);
      });
}

template <typename E>
void apply_ormqr(
    const MatrixBatch& H,
    const MatrixBatch& tau,
    bool adjoint,
    bool conjugated,
    const MatrixBatch& C,
    const MatrixBatch& X) {
  const Transfer<E> tau_in(tau);
  transform_panels<E>(
      H.first_columns(tau.rows),
      C,
      X,
      2 * H.rows * tau.rows,
      [&](Group group, Matrix<E> reflectors, Matrix<E> panel) {
        ShortColumn<E> factors;
        tau_in.load(group, factors.data());
        if (conjugated) {
          conjugate(panel);
        }
        apply_q(reflectors, factors.data(), tau.rows, adjoint, panel);
        if (conjugated) {
          conjugate(panel);
        }
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_qr_stub, apply_qr)
REGISTER_LANE_KERNEL(lanes_geqrf_stub, apply_geqrf)
REGISTER_LANE_KERNEL(lanes_householder_product_stub, apply_householder_product)
REGISTER_LANE_KERNEL(lanes_ormqr_stub, apply_ormqr)

} // namespace at::native
