#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/TransposeType.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/native/mps/MetalShaderLibrary.h>
#include <ATen/native/mps/operations/Lu.h>
#include <c10/util/accumulate.h>
#include <c10/util/irange.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_lu_factor_ex.h>
#include <ATen/ops/linalg_lu_solve.h>
#endif

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

// Note [LU on MPS]
// MPS shares the CPU's and CUDA's kernels for lu_factor_ex, lu_solve, lu_unpack
// and the ops that are built on them. They hand the stubs in this file dense
// batches of column-major matrices, to overwrite.
//
// Each dispatch covers the whole batch, and nothing is read back. One
// threadgroup factors a panel of kBlock columns, which is all of a small
// matrix. The rest of a larger one is updated by a thread for each entry, so
// that no threadgroup does cubic work. Triangular solves are blocked likewise.
//
// The shader has not run on a device, so it stands behind the switch for such
// routes. Without that, and for other dtypes than float32, lu_factor and inv
// keep Apple's kernels, and the stubs here work on copies on the CPU.

#ifndef PYTORCH_JIT_COMPILE_SHADERS
static auto& lib = at::native::mps::MetalShaderLibrary::getBundledLibrary();
#else
#include <ATen/native/mps/Lu_metallib.h>
#endif

namespace at::native {
namespace {

using mps::MetalKernelFunction;

// These three and kMaxThreads must match Lu.metal.
struct Panel {
  uint32_t rows, cols;
  uint32_t begin, end;
  uint32_t pivot;
};

struct Sweep {
  uint32_t rows, cols;
  uint32_t begin, end;
  uint32_t transposed, upper;
};

struct BatchDim {
  uint32_t size, stride;
};

constexpr uint64_t kMaxThreads = 256;
constexpr uint32_t kBlock = 32;

using Extent = std::array<uint64_t, 3>;

uint32_t checked_size(int64_t size) {
  TORCH_CHECK(
      size <= std::numeric_limits<int32_t>::max(),
      "LU on MPS needs fewer than 2^31 rows, columns and matrices, but got ",
      size);
  return static_cast<uint32_t>(size);
}

uint32_t matrix_count(const Tensor& A) {
  return checked_size(c10::multiply_integers(A.sizes().slice(0, A.dim() - 2)));
}

bool shader_takes(const Tensor& A) {
  return batched::unproven_gpu_routes() && A.scalar_type() == kFloat;
}

// The copy of a dense tensor has the same strides.
Tensor on_cpu(const Tensor& tensor) {
  TORCH_WARN_ONCE(
      "The LU factorization and the functions that use it run on the CPU for "
      "MPS tensors. For float32, TORCH_LINALG_UNPROVEN_GPU_ROUTES=1 selects a "
      "shader.");
  return tensor.to(kCPU, /*non_blocking=*/false, /*copy=*/true);
}

// How the matrices of B map to those of LU, innermost dimension first.
std::vector<BatchDim> broadcast_dims(const Tensor& LU, const Tensor& B) {
  std::vector<BatchDim> dims;
  uint32_t stride = 1;
  for (int64_t d = 3; d <= B.dim(); ++d) {
    const uint32_t own = d <= LU.dim() ? checked_size(LU.size(-d)) : 1;
    dims.push_back({checked_size(B.size(-d)), own == 1 ? 0 : stride});
    stride *= own;
  }
  if (dims.empty()) {
    dims.push_back({1, 0}); // An argument cannot be empty.
  }
  return dims;
}

uint64_t max_threads(const MetalKernelFunction& kernel) {
  return std::min(kMaxThreads, kernel.getMaxThreadsPerThreadgroup());
}

template <typename... Args>
void launch_groups(
    MetalKernelFunction& kernel,
    const Extent& grid,
    const Extent& group,
    const Args&... args) {
  kernel.runCommandBlock([&] {
    kernel.startEncoding();
    unsigned index = 0;
    (kernel.setArg(index++, args), ...);
    kernel.dispatch(grid, c10::ArrayRef<uint64_t>(group));
  });
}

// For the kernels whose threads do not cooperate.
template <typename... Args>
void launch(const char* name, const Extent& grid, const Args&... args) {
  if (std::find(grid.begin(), grid.end(), 0) != grid.end()) {
    return;
  }
  const auto kernel = lib.getKernelFunction(name);
  Extent group{};
  uint64_t threads = max_threads(*kernel);
  for (const auto d : c10::irange(grid.size())) {
    group[d] = std::min(grid[d], threads);
    threads /= group[d];
  }
  launch_groups(*kernel, grid, group, args...);
}

void lu_factor_mps(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& infos,
    bool pivot) {
  TORCH_INTERNAL_ASSERT(LU.mT().is_contiguous());
  if (!shader_takes(LU)) {
    const Tensor factors = on_cpu(LU), swaps = on_cpu(pivots),
                 statuses = on_cpu(infos);
    lu_factor_stub(kCPU, factors, swaps, statuses, pivot);
    LU.copy_(factors);
    pivots.copy_(swaps);
    infos.copy_(statuses);
    return;
  }
  const uint32_t m = checked_size(LU.size(-2)), n = checked_size(LU.size(-1));
  const uint32_t k = std::min(m, n), count = matrix_count(LU);
  const auto factor_panel = lib.getKernelFunction("lu_factor_panel");
  const auto threads =
      std::min<uint64_t>(std::max(m, n), max_threads(*factor_panel));
  const Extent grid{threads, count, 1}, group{threads, 1, 1};
  for (uint32_t begin = 0; begin < k; begin += kBlock) {
    const uint32_t end = std::min(begin + kBlock, k);
    const Panel panel{m, n, begin, end, pivot};
    launch_groups(*factor_panel, grid, group, LU, pivots, infos, panel);
    launch("lu_factor_update", {m - end, n - end, count}, LU, panel);
  }
}

void lu_solve_mps(
    const Tensor& LU,
    const Tensor& pivots,
    const Tensor& B,
    TransposeType trans) {
  TORCH_INTERNAL_ASSERT(LU.mT().is_contiguous() && B.mT().is_contiguous());
  if (!shader_takes(LU)) {
    const Tensor X = on_cpu(B);
    lu_solve_stub(kCPU, on_cpu(LU), on_cpu(pivots), X, trans);
    B.copy_(X);
    return;
  }
  const uint32_t n = checked_size(B.size(-2)), k = checked_size(B.size(-1));
  const uint32_t count = matrix_count(B);
  const bool transposed = trans != TransposeType::NoTranspose;
  const auto dims = broadcast_dims(LU, B);

  const auto permute = [&] {
    const Sweep sweep{n, k, 0, n, transposed, /*upper=*/false};
    launch("lu_solve_permute", {k, count, 1}, B, pivots, dims, sweep);
  };
  // A = P L U, and A^T = U^T L^T P^T: the lower triangle comes first in both.
  if (!transposed) {
    permute();
  }
  for (const bool upper : {false, true}) {
    for (uint32_t begin = 0; begin < n; begin += kBlock) {
      const uint32_t end = std::min(begin + kBlock, n);
      const Sweep sweep{n, k, begin, end, transposed, upper};
      launch("lu_solve_block", {k, count, 1}, B, LU, dims, sweep);
      launch("lu_solve_update", {n - end, k, count}, B, LU, dims, sweep);
    }
  }
  if (transposed) {
    permute();
  }
}

void unpack_pivots_mps(
    TensorIterator& iter,
    const int64_t dim_size,
    const int64_t max_pivot) {
  const Tensor& permutations = iter.tensor(0);
  const Tensor& pivots = iter.tensor(1);
  if (dim_size == 0 || permutations.numel() == 0) {
    return;
  }
  auto expected = permutations.sizes().vec();
  expected.back() = dim_size;
  TORCH_CHECK(
      pivots.sizes() == expected,
      "torch.lu_unpack: Expected LU_pivots of shape ",
      IntArrayRef(expected),
      ", but got ",
      pivots.sizes());
  if (!batched::unproven_gpu_routes()) {
    const Tensor rows = on_cpu(permutations), swaps = on_cpu(pivots);
    auto copies = TensorIteratorConfig()
                      .check_all_same_dtype(false)
                      .resize_outputs(false)
                      .declare_static_shape(swaps.sizes(), swaps.dim() - 1)
                      .add_output(rows)
                      .add_const_input(swaps)
                      .build();
    unpack_pivots_stub(kCPU, copies, dim_size, max_pivot);
    permutations.copy_(rows);
    return;
  }
  launch(
      "lu_unpack_pivots",
      {checked_size(pivots.numel() / dim_size), 1, 1},
      permutations,
      pivots,
      checked_size(max_pivot),
      checked_size(dim_size));
}

} // namespace

bool mps::try_lu_factor_by_shader(
    const Tensor& A,
    bool pivot,
    Tensor& LU,
    Tensor& pivots) {
  if (!shader_takes(A)) {
    return false;
  }
  Tensor info = A.new_empty({0}, kInt);
  at::linalg_lu_factor_ex_out(
      LU, pivots, info, A, pivot, /*check_errors=*/true);
  return true;
}

bool mps::try_inv_by_shader(
    const Tensor& A,
    bool check_errors,
    const Tensor& result,
    const Tensor& info) {
  if (!shader_takes(A)) {
    return false;
  }
  const auto [LU, pivots, statuses] = at::linalg_lu_factor_ex(A);
  const Tensor identity = at::eye(A.size(-1), A.options()).expand_as(A);
  result.copy_(at::linalg_lu_solve(LU, pivots, identity));
  info.copy_(statuses);
  if (check_errors) {
    at::_linalg_check_errors(info, "linalg.inv_ex", A.dim() == 2);
  }
  return true;
}

REGISTER_MPS_DISPATCH(lu_factor_stub, &lu_factor_mps)
REGISTER_MPS_DISPATCH(lu_solve_stub, &lu_solve_mps)
REGISTER_MPS_DISPATCH(unpack_pivots_stub, &unpack_pivots_mps)

} // namespace at::native
