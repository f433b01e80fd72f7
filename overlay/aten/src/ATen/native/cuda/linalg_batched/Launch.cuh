#pragma once

#include <ATen/Dispatch.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <ATen/native/cuda/linalg_batched/Scalar.cuh>
#include <ATen/native/cuda/linalg_batched/Team.cuh>
#include <ATen/native/cuda/linalg_batched/Transfer.cuh>

#include <algorithm>

// Note [Batched kernels on a GPU]
// A block loads some matrices into shared memory, a slab each. A team works on
// each slab (Note [Teams]), and the block stores the results. It has read all
// of its inputs by then, so an output may lie on one. A launch goes to the
// current stream, allocates nothing and waits for nothing. GpuRouting.cpp
// admits no slab that is too large for a block.

namespace at::native::batched::gpu {

constexpr int64_t kMostThreads = 256;

// A kernel's argument: what to move, and how a block is divided.
template <typename E>
struct Layout {
  static constexpr int kMostLoads = 6, kMostStores = 4;

  int64_t count;
  unsigned matrices_per_block, team_size, slab_size;
  // The length of Block::offsets, which lies before the slabs.
  unsigned offsets;
  int loads = 0, stores = 0;
  Transfer<E> load[kMostLoads], store[kMostStores];
};

template <typename TeamType, typename E, typename Work>
__global__ void __launch_bounds__(kMostThreads, 1)
    batched_linalg_kernel(Layout<E> layout, int64_t start, Work work) {
  extern __shared__ __align__(16) int64_t batched_linalg_shared[];
  const unsigned matrices = layout.matrices_per_block;
  const int64_t first = start + int64_t{blockIdx.x} * matrices;
  const int64_t rest = layout.count - first;
  const Block<E> block{
      first,
      static_cast<unsigned>(rest < matrices ? rest : matrices),
      layout.slab_size,
      reinterpret_cast<E*>(batched_linalg_shared + layout.offsets),
      batched_linalg_shared};
  // Neighbouring threads do the same job on different matrices, like lanes.
  const unsigned matrix = threadIdx.x % matrices,
                 member = threadIdx.x / matrices;
  TeamType team;
  team.size = static_cast<int>(layout.team_size);
  team.index = first + matrix;
  team.member = matrix < block.count && member < layout.team_size
      ? static_cast<int>(member)
      : Team::kIdle;

  BATCHED_NO_UNROLL
  for (int i = 0; i < layout.loads; ++i) {
    layout.load[i].load(block);
  }
  finish_copies();
  work(team, block.slabs + matrix * block.slab_size);
  __syncthreads();
  BATCHED_NO_UNROLL
  for (int i = 0; i < layout.stores; ++i) {
    layout.store[i].store(block);
  }
}

struct BlockShape {
  int64_t matrices, threads;
};

// What the shape of a block depends on. `cost` is for each entry of the slab.
struct Job {
  int64_t count, width, slab_bytes, cost;
  bool in_registers;
};

inline int64_t power_of_two_within(int64_t limit) {
  int64_t power = 1;
  while (2 * power <= limit) {
    power *= 2;
  }
  return power;
}

// This rule was fitted to the times of every shape, for sides from 2 to 32, on
// an H100. It decides only which thread does what, and never a result.
inline BlockShape block_shape(const Job& job) {
  constexpr int64_t kBytesOfBlock = 40 * 1024, kBytesForEachThread = 160,
                    kFewestBlocks = 128;
  const int64_t bytes = job.slab_bytes + sizeof(int64_t),
                fit = power_of_two_within(
                    std::min<int64_t>(kBytesOfBlock / bytes, 128));
  // A thread that only moves entries holds as many registers as one that works.
  const int64_t most = job.width == 1 && job.cost > 3 ? fit
      : job.in_registers                              ? 2 * fit
                                                      : kMostThreads;
  const int64_t wanted = power_of_two_within(fit * bytes / kBytesForEachThread);
  return {
      std::min(fit, power_of_two_within(job.count / kFewestBlocks)),
      std::max<int64_t>(
          {std::min<int64_t>({wanted, most, kMostThreads}), fit, 32})};
}

// A GPU's plan: see Note [Kernels and plans].
template <typename E>
class Plan {
 public:
  using Entry = E;
  using Source = gpu::Source;

  Plan(int64_t count, int64_t width) : width_(width) {
    layout_.count = count;
  }

  Region add(int64_t rows, int64_t cols = 1) {
    // Odd strides spread the members' columns, and the slabs, over the banks.
    const int64_t ld = rows > 8 && cols > 1 ? rows | 1 : rows;
    const Region region{
        size_,
        static_cast<int>(rows),
        static_cast<int>(cols),
        static_cast<int>(ld)};
    size_ += region.ld * region.cols;
    return region;
  }

  Region load(const MatrixBatch& batch, Part part = Part::All) {
    TORCH_INTERNAL_ASSERT(layout_.loads < Layout<E>::kMostLoads);
    const Region region = add(batch.rows, batch.cols);
    layout_.load[layout_.loads++] = {batch, region, part};
    return region;
  }

  void store(Region region, const MatrixBatch& batch, Part part = Part::All) {
    TORCH_INTERNAL_ASSERT(layout_.stores < Layout<E>::kMostStores);
    layout_.store[layout_.stores++] = {batch, region, part};
  }

  Region produce(const MatrixBatch& batch, Part part = Part::All) {
    const Region region = add(batch.rows, batch.cols);
    store(region, batch, part);
    return region;
  }

  Region sides(
      const MatrixBatch& B,
      const MatrixBatch& X,
      Part of_B = Part::All,
      Part of_X = Part::All) {
    const Region region = load(B, of_B);
    store(region, X, of_X);
    return region;
  }

  Source source(const MatrixBatch& batch) const {
    return {batch.data, batch.row_stride, batch.col_stride, BatchDims(batch)};
  }

  // Shared memory is too scarce for a region that is seldom used.
  Region spare(Region like) const {
    return like;
  }

  template <typename TeamType = Team, typename Work>
  void launch(int64_t cost, const Work& work) {
    // HIP counts the threads of a grid in 32 bits.
    constexpr int64_t kMostBlocks = (int64_t{1} << 31) / kMostThreads;
    layout_.slab_size = size_ | 1;
    const int64_t slab_bytes = layout_.slab_size * sizeof(E);
    const BlockShape shape = block_shape(
        {layout_.count,
         width_,
         slab_bytes,
         cost / layout_.slab_size,
         !std::is_same_v<TeamType, Team>});
    const int64_t matrices = shape.matrices, threads = shape.threads;
    layout_.matrices_per_block = static_cast<unsigned>(matrices);
    layout_.team_size =
        static_cast<unsigned>(std::min(width_, threads / matrices));
    layout_.offsets = static_cast<unsigned>(matrices + matrices % 2);
    const size_t bytes =
        layout_.offsets * sizeof(int64_t) + matrices * slab_bytes;
    const auto stream = at::cuda::getCurrentCUDAStream();
    for (int64_t start = 0; start < layout_.count;
         start += kMostBlocks * matrices) {
      const auto blocks = static_cast<unsigned>(
          std::min(kMostBlocks, (layout_.count - start - 1) / matrices + 1));
      batched_linalg_kernel<TeamType>
          <<<blocks, static_cast<unsigned>(threads), bytes, stream>>>(
              layout_, start, work);
      C10_CUDA_KERNEL_LAUNCH_CHECK();
    }
  }

  // For work that calls team.factor() on A.
  template <typename Work>
  void launch_factorization(Region A, int64_t cost, const Work& work) {
    // Larger matrices would spill from the registers of sm_80 and sm_90.
    if (A.rows != A.cols || A.rows > (is_complex_v<E> ? 4 : 8)) {
      launch(cost, work);
    } else if (A.rows <= 4) {
      launch<RegisterTeam<1, 4>>(cost, work);
    } else if constexpr (!is_complex_v<E>) {
      launch<RegisterTeam<5, 8>>(cost, work);
    }
  }

 private:
  Layout<E> layout_{};
  int64_t width_;
  int size_ = 0;
};

} // namespace at::native::batched::gpu

// Registers a kernel for its stub, with the plan for its first argument's
// dtype.
#define REGISTER_GPU_LANE_KERNEL(stub, kernel) \
  REGISTER_GPU_KERNEL_FOR(AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES, stub, kernel)
#define REGISTER_GPU_KERNEL_FOR(DISPATCH, stub, kernel)                      \
  template <typename... Args>                                                \
  static void kernel##_on_gpu(const batched::MatrixBatch& A, Args... args) { \
    DISPATCH(A.dtype, #stub, [&] {                                           \
      using E = batched::gpu::entry_t<scalar_t>;                             \
      batched::kernel<batched::gpu::Plan<E>>(A, args...);                    \
    });                                                                      \
  }                                                                          \
  REGISTER_CUDA_DISPATCH(stub, &kernel##_on_gpu)
