// Which calls the GPU's lane kernels take: see Note [Batched linalg routes].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <ATen/Context.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>

namespace at::native::batched::gpu {
namespace {

// A complex128 matrix and this many right-hand sides fit in shared memory.
constexpr int64_t kMaxRightHandSides = 32;
// These are estimates. `aten-overlay bench --device cuda` is to set them.
constexpr int64_t kMaxSideOfAnyBatch = 8, kSmallestBatchBeyond = 32;

#if defined(USE_ROCM)
constexpr bool kIsProven = false;
#else
constexpr bool kIsProven = true;
#endif

const char* find_gpu_obstacle(const Problem& problem) {
  if (!kIsProven && !unproven_gpu_routes()) {
    return "ROCm's routes are off without TORCH_LINALG_UNPROVEN_GPU_ROUTES=1";
  }
  if (globalContext().linalgPreferredBackend() != LinalgBackend::Default) {
    return "preferred_linalg_library is set";
  }
  if (problem.op->gpu_side == 0) {
    return "there is no GPU kernel for this op";
  }
  const int64_t side = std::max(problem.rows, problem.cols);
  if (side > problem.op->gpu_side) {
    return "the matrices are too large for this op's GPU kernel";
  }
  if (problem.right_hand_sides > kMaxRightHandSides) {
    return "GPU kernels take up to 32 right-hand sides";
  }
  if (policy() == Policy::Auto && side > kMaxSideOfAnyBatch &&
      problem.batch < kSmallestBatchBeyond) {
    return "so few matrices are left to the GPU's libraries";
  }
  return nullptr;
}

[[maybe_unused]] const bool registered =
    (set_gpu_router(&find_gpu_obstacle, kIsProven), true);

} // namespace
} // namespace at::native::batched::gpu
