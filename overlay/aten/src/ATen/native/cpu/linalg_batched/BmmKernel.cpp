#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/hooks/Bmm.h>
#include <ATen/native/cpu/linalg_batched/Register.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/cpu/linalg_batched/Launch.h>

namespace at::native::batched {
namespace {

template <typename E>
E in_every_lane(c10::complex<double> z) {
  if constexpr (is_complex_v<E>) {
    return {real_t<E>(z.real()), real_t<E>(z.imag())};
  } else {
    return E(z.real());
  }
}

template <typename E>
void apply_bmm(
    const MatrixBatch& A,
    const MatrixBatch& B,
    c10::complex<double> beta,
    c10::complex<double> alpha,
    const MatrixBatch& C) {
  ScratchPlan plan;
  const auto left = plan.add(A.rows, A.cols), right = plan.add(B.rows, B.cols),
             result = plan.add(C.rows, C.cols);
  const Transfer<E> A_in(A), B_in(B), C_moves(C);
  const bool adds = beta != 0.0, scales = alpha != 1.0;
  for_each_group<E>(
      C.count,
      plan.size,
      2 * plan.size + A.rows * A.cols * B.cols,
      [&](Group group, E* scratch) {
        const Matrix<E> a = left.in(scratch), b = right.in(scratch),
                        c = result.in(scratch);
        A_in.load(group, a.data);
        B_in.load(group, b.data);
        if (adds) {
          C_moves.load(group, c.data);
        }
        const E old_share = in_every_lane<E>(beta),
                new_share = in_every_lane<E>(alpha);
        multiply<false>(a, b, [=](int64_t i, int64_t j, E x) {
          x = scales ? new_share * x : x;
          c(i, j) = adds ? fmadd(old_share, c(i, j), x) : x;
        });
        C_moves.store(group, c.data);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_bmm_stub, apply_bmm)

} // namespace at::native
