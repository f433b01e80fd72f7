// Which calls the GPU's lane kernels take: see Note [Batched linalg routes].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <ATen/Context.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>

namespace at::native::batched::gpu {
namespace {

// Two complex128 matrices of this side fit a block's shared memory.
constexpr int64_t kMaxSide = 32;
// These are estimates. `aten-overlay bench --device cuda` is to set them.
constexpr int64_t kMaxIterativeSide = 16;
constexpr int64_t kMaxSideOfAnyBatch = 8, kSmallestBatchBeyond = 32;

const char* find_gpu_obstacle(const Problem& problem) {
  if (!unproven_gpu_routes()) {
    return "GPU routes are off without TORCH_LINALG_UNPROVEN_GPU_ROUTES=1";
  }
  if (globalContext().linalgPreferredBackend() != LinalgBackend::Default) {
    return "preferred_linalg_library is set";
  }
  if (problem.op == Op::Lstsq || problem.op > Op::Svdvals) {
    return "there is no GPU kernel for this op";
  }
  const int64_t side = std::max(problem.rows, problem.cols);
  if (std::max(side, problem.right_hand_sides) > kMaxSide) {
    return "GPU kernels take up to 32 rows, columns and right-hand sides";
  }
  if (problem.op >= Op::Eigh && side > kMaxIterativeSide) {
    return "eigh and svd on a GPU take sides up to 16";
  }
  if (policy() == Policy::Auto && side > kMaxSideOfAnyBatch &&
      problem.batch < kSmallestBatchBeyond) {
    return "so few matrices are left to the GPU's libraries";
  }
  return nullptr;
}

[[maybe_unused]] const bool registered =
    (set_gpu_router(&find_gpu_obstacle), true);

} // namespace
} // namespace at::native::batched::gpu
