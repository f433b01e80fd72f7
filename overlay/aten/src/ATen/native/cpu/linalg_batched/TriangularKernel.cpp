#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Triangular.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Triangular.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

template <typename E>
void apply_solve_triangular(
    const MatrixBatch& A,
    TriangleFlags flags,
    const MatrixBatch& B,
    const MatrixBatch& X,
    const MatrixBatch* A_copy) {
  const Transfer<E> A_out(A_copy ? *A_copy : A.first_columns(0));
  transform_panels<E>(
      A,
      B,
      X,
      A.rows * A.rows / 2,
      [&](Group group, Matrix<E> T, Matrix<E> panel) {
        if (A_copy) {
          A_out.store(group, T.data);
        }
        solve_triangular(
            T,
            flags.upper ? Triangle::Upper : Triangle::Lower,
            flags.unit ? Diagonal::Unit : Diagonal::Stored,
            /*transpose=*/false,
            flags.conjugated,
            panel);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_solve_triangular_stub, apply_solve_triangular)

} // namespace at::native
