// Which calls the GPU's lane kernels take: see Note [Batched linalg routes].
#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <ATen/Context.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>

namespace at::native::batched::gpu {
namespace {

// A complex128 matrix and this many right-hand sides fit in shared memory.
constexpr int64_t kMaxRightHandSides = 32;

#if defined(USE_ROCM)
constexpr bool kIsProven = false;
#else
constexpr bool kIsProven = true;
#endif

const char* obstacle_in_batch(const Problem& problem, int64_t side) {
  const GpuReach& reach = problem.op->gpu;
  const int64_t quarters = toRealValueType(problem.dtype) == kDouble ? 3 : 4;
  const auto exceeds = [&](int64_t limit) {
    return 4 * side > quarters * limit;
  };
  if (exceeds(reach.side_of_any_batch) &&
      problem.batch < side * reach.batch_for_each_row) {
    return "so few matrices are left to the GPU's libraries";
  }
  if (exceeds(reach.side_of_large_batches) &&
      problem.batch > reach.large_batch) {
    return "the GPU's libraries are faster for so many matrices of this size";
  }
  return nullptr;
}

const char* find_gpu_obstacle(const Problem& problem) {
  if (!kIsProven && !unproven_gpu_routes()) {
    return "ROCm's routes are off without TORCH_LINALG_UNPROVEN_GPU_ROUTES=1";
  }
  if (globalContext().linalgPreferredBackend() != LinalgBackend::Default) {
    return "preferred_linalg_library is set";
  }
  if (problem.op->gpu.side == 0 ||
      (isComplexType(problem.dtype) && !problem.op->gpu.takes_complex)) {
    return "there is no GPU kernel for this op and dtype";
  }
  const int64_t side = std::max(problem.rows, problem.cols);
  const int64_t entries =
      problem.op->gpu.is_thin ? problem.rows * problem.cols : side * side;
  const auto bytes = entries * static_cast<int64_t>(elementSize(problem.dtype));
  if (side > problem.op->gpu.side || bytes > problem.op->gpu.square_bytes) {
    return "the matrices are too large for this op's GPU kernel";
  }
  if (problem.right_hand_sides > kMaxRightHandSides) {
    return "GPU kernels take up to 32 right-hand sides";
  }
  return policy() == Policy::Auto ? obstacle_in_batch(problem, side) : nullptr;
}

bool may_wait() {
  return c10::cuda::currentStreamCaptureStatusMayInitCtx() ==
      c10::cuda::CaptureStatus::None;
}

constexpr GpuBackend kBackend{&find_gpu_obstacle, &may_wait, kIsProven};
[[maybe_unused]] const bool registered = (set_gpu_backend(&kBackend), true);

} // namespace
} // namespace at::native::batched::gpu
