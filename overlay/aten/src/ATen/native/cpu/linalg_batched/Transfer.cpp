#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/Limits.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Moves.h>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template void RawTransfer<float, Simd<float>::kLanes>::choose_moves();
template void RawTransfer<double, Simd<double>::kLanes>::choose_moves();
template void RawTransfer<int32_t, Simd<float>::kLanes>::choose_moves();
template void RawTransfer<int32_t, Simd<double>::kLanes>::choose_moves();

} // namespace CPU_CAPABILITY
} // namespace at::native::batched

#endif
