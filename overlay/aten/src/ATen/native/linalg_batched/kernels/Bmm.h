#pragma once

#include <ATen/native/linalg_batched/algorithms/Product.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

// See Note [Kernels and plans].

namespace at::native {
namespace batched {

template <typename E>
BATCHED_INLINE E as_entry(c10::complex<double> z) {
  if constexpr (is_complex_v<E>) {
    return {real_t<E>(z.real()), real_t<E>(z.imag())};
  } else {
    return E(z.real());
  }
}

// C := beta C + alpha A B, where C is not read if beta is zero. The order of
// the steps matters: see Note [Products that ignore their neighbours].
template <typename Plan>
void apply_bmm(
    const MatrixBatch& A,
    const MatrixBatch& B,
    c10::complex<double> beta,
    c10::complex<double> alpha,
    const MatrixBatch& C) {
  using E = typename Plan::Entry;
  const bool adds = beta != 0.0, scales = alpha != 1.0;
  Plan plan(C.count, C.cols);
  const Region left = plan.load(A), right = plan.load(B),
               result = adds ? plan.load(C) : plan.add(C.rows, C.cols);
  plan.store(result, C);
  plan.launch(A.rows * A.cols * B.cols, [=] BATCHED_DEVICE(auto team, E* slab) {
    team.columns(result.in(slab), [&](Index first, Matrix<E> c) {
      const Matrix<E> a = left.in(slab),
                      b = right.in(slab).from(0, first).top_left(
                          a.cols, c.cols);
      if (!adds && !scales) {
        multiply(a, b, [=](Index i, Index j, E x) { c(i, j) = x; });
        return;
      }
      const E old_share = as_entry<E>(beta), new_share = as_entry<E>(alpha);
      multiply(a, b, [&](Index i, Index j, E x) {
        const E old =
            adds ? rounded_product(old_share, c(i, j)) : E(real_t<E>(0));
        c(i, j) = add_product(new_share, x, old);
      });
    });
  });
}

} // namespace batched

DECLARE_LANE_KERNEL(apply_bmm, lanes_bmm_stub)

} // namespace at::native
