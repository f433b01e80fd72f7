#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Cholesky.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Cholesky.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

template <typename E>
void apply_cholesky(
    const MatrixBatch& A,
    const MatrixBatch& L,
    const MatrixBatch& info) {
  using V = real_t<E>;
  const int64_t n = A.rows, zero = scratch_size(n, n);
  const Transfer<E> A_in(A),
      L_out(L, TriangleSlots{/*upper=*/false, scratch_ld(n), zero});
  const IndexTransfer<V, 1> info_out(info);
  for_each_group<E>(
      A.count, zero + 1, n * n * (n / 6 + 4), [&](Group group, E* scratch) {
        A_in.load(group, scratch);
        const Matrix<E> factor = scratch_matrix(scratch, n, n);
        V status = cholesky(factor), largest(0);
        for (int64_t k = 0; k < n; ++k) {
          largest = larger(real_part(factor(k, k)), largest);
        }
        status = select(
            largest == V(Precision<E>::kInf), V(kInfiniteDiagonal), status);
        scratch[zero] = E(V(0));
        L_out.store(group, scratch);
        info_out.store(group, &status);
      });
}

template <typename E>
void apply_cholesky_solve(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& B,
    const MatrixBatch& X) {
  transform_panels<E>(
      A, B, X, A.rows * A.rows, [&](Group, Matrix<E> factor, Matrix<E> panel) {
        cholesky_solve(
            factor, upper ? Triangle::Upper : Triangle::Lower, panel);
      });
}

template <typename E>
void apply_cholesky_inverse(
    const MatrixBatch& L,
    const MatrixBatch& X,
    const MatrixBatch& info) {
  const int64_t n = L.rows;
  ScratchPlan plan;
  const auto matrix = plan.add(n, n), work = plan.add(n, n);
  const Transfer<E> L_in(L), X_out(X);
  const IndexTransfer<real_t<E>, 1> info_out(info);
  for_each_group<E>(
      L.count, plan.size, n * n * (n / 3 + 6), [&](Group group, E* scratch) {
        const Matrix<E> A = matrix.in(scratch);
        L_in.load(group, A.data);
        const real_t<E> status = first_zero_on_diagonal(A);
        cholesky_inverse(A, work.in(scratch));
        X_out.store(group, A.data);
        info_out.store(group, &status);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_cholesky_stub, apply_cholesky)
REGISTER_LANE_KERNEL(lanes_cholesky_solve_stub, apply_cholesky_solve)
REGISTER_LANE_KERNEL(lanes_cholesky_inverse_stub, apply_cholesky_inverse)

} // namespace at::native
