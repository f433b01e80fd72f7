#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Eigh.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Eigh.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

template <typename E>
void apply_eigh(
    const MatrixBatch& A,
    bool upper,
    const MatrixBatch& L,
    const MatrixBatch* vectors,
    const MatrixBatch& info) {
  using V = real_t<E>;
  const int64_t n = A.rows, columns = vectors ? n : 0;
  ScratchPlan plan;
  const auto matrix = plan.add(n, n), basis = plan.add(columns, columns),
             work = plan.add(n, 4);
  // The transpose is the conjugate, and has the conjugate eigenvectors.
  const Transfer<E> A_in(A.transposed(upper)),
      V_out(vectors ? *vectors : A.first_columns(0));
  const Transfer<V> L_out(L);
  const IndexTransfer<V, 1> info_out(info);
  const int64_t sweeps = sweep_limit();
  for_each_group<E>(
      A.count,
      plan.size,
      n * n * (4 * columns + n + 60),
      [&](Group group, E* scratch) {
        const Matrix<E> Q = basis.in(scratch);
        ShortColumn<V> values;
        A_in.load(group, matrix.in(scratch).data);
        const V status = select(
            eigh(
                matrix.in(scratch),
                values.data(),
                Q,
                work.in(scratch).data,
                sweeps),
            V(1),
            V(0));
        if (upper) {
          conjugate(Q);
        }
        if (vectors) {
          V_out.store(group, Q.data);
        }
        L_out.store(group, values.data());
        info_out.store(group, &status);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_eigh_stub, apply_eigh)

} // namespace at::native
