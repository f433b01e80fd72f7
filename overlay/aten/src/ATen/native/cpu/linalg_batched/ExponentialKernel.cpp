#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Exponential.h>
#include <ATen/native/linalg_batched/kernels/TiledExponential.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Columns.h>

namespace at::native::batched {
namespace {

// i times the complex numbers that a vector holds as pairs.
template <typename V, int... Lane>
C10_ALWAYS_INLINE V times_i(V x, std::integer_sequence<int, Lane...>) {
  using Reg = typename V::Reg;
  return Reg{x.reg[Lane ^ 1]...} * Reg{(Lane % 2 ? 1.f : -1.f)...};
}

// A complex product is a real one too. B then counts as twice as many real
// rows, and each column of A is followed by i times itself.
template <typename T>
void multiply(const PaddedProduct& call) {
  using V = Simd<T>;
  const int64_t parts = isComplexType(call.dtype) ? 2 : 1,
                depth = parts * call.n, rows = at::divup(depth, V::kLanes),
                ld = parts * call.ld / V::kLanes;
  const Matrix<V> A{static_cast<V*>(call.A), rows, call.n, ld},
      C{static_cast<V*>(call.C), rows, call.n, ld},
      negated{static_cast<V*>(call.spare), rows, depth, scratch_ld(rows)};
  for (int64_t j = 0; j < call.n; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      const V x = -A(i, j);
      negated(i, parts * j) = x;
      if (parts == 2) {
        negated(i, 2 * j + 1) =
            times_i(x, std::make_integer_sequence<int, V::kLanes>());
      }
    }
  }
  const Vectors<T> B{
      static_cast<T*>(call.B), depth, call.n, 1, parts * call.ld};
  if (call.adds) {
    subtract_product<Products::Summed>(C, negated, B);
  } else {
    subtract_product<Products::FromZero>(C, negated, B);
  }
}

void padded_product(const PaddedProduct& call) {
  AT_DISPATCH_FLOATING_TYPES(
      toRealValueType(call.dtype), "padded_product", [&] {
        multiply<scalar_t>(call);
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_matrix_exp_stub, apply_matrix_exp)
REGISTER_TILED_KERNEL(padded_product_stub, padded_product)

} // namespace at::native
