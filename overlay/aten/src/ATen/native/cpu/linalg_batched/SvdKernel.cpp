#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Svd.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Svd.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

template <typename E>
void apply_svd(
    const MatrixBatch& A,
    const MatrixBatch& S,
    const std::optional<SingularVectors>& vectors,
    const MatrixBatch& info) {
  using V = real_t<E>;
  const int64_t m = A.rows, n = A.cols;
  const MatrixBatch none = A.first_columns(0).transposed().first_columns(0);
  const MatrixBatch &U = vectors ? vectors->U : none,
                    &W = vectors ? vectors->W : none;
  const bool transposed = vectors && vectors->transposed;
  ScratchPlan plan;
  const auto matrix = plan.add(m, n), left = plan.add(U.rows, U.cols),
             right = plan.add(W.rows, W.cols), work = plan.add(n, 4);
  const Transfer<E> A_in(A), U_out(U), W_out(W);
  const Transfer<V> S_out(S);
  const IndexTransfer<V, 1> info_out(info);
  const int64_t sweeps = sweep_limit();
  for_each_group<E>(
      A.count,
      plan.size,
      n * n * (8 * U.rows + 2 * m + 120),
      [&](Group group, E* scratch) {
        ShortColumn<V> values;
        A_in.load(group, matrix.in(scratch).data);
        const V status = select(
            signed_svd(
                matrix.in(scratch),
                transposed,
                left.in(scratch),
                values.data(),
                right.in(scratch),
                work.in(scratch).data,
                sweeps),
            V(1),
            V(0));
        if (vectors) {
          U_out.store(group, left.in(scratch).data);
          W_out.store(group, right.in(scratch).data);
        }
        S_out.store(group, values.data());
        info_out.store(group, &status);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_svd_stub, apply_svd)

} // namespace at::native
