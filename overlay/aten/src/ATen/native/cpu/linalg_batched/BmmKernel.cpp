#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Bmm.h>

#if AT_BATCHED_LANES_ENABLED()
namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// On the CPU this replaces the fused step of algorithms/Product.h, so that
// lanes round as ATen's scalar loop does.
template <typename T>
C10_ALWAYS_INLINE Simd<T> add_product(Simd<T> a, Simd<T> b, Simd<T> sum) {
  return kKnowsRoundingOfAten ? sum + rounded_product(a, b) : fmadd(a, b, sum);
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_bmm_stub, apply_bmm)

} // namespace at::native
