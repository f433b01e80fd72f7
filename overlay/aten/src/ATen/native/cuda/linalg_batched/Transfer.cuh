#pragma once

#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>
#include <ATen/cuda/detail/IntegerDivider.cuh>

// Precedes a loop whose step is not a constant. To unroll it, each thread would
// first have to divide by that step.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define BATCHED_NO_UNROLL _Pragma("unroll 1")
#else
#define BATCHED_NO_UNROLL
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#include <cuda_pipeline_primitives.h>
#define BATCHED_ASYNC_COPIES 1
#else
#define BATCHED_ASYNC_COPIES 0
#endif

namespace at::native::batched::gpu {

// Few threads fit beside their slabs, so each needs many loads in flight. Where
// the device can, it copies in the background until finish_copies().
template <typename E>
__device__ __forceinline__ void start_copy(E& shared, const E& global) {
#if BATCHED_ASYNC_COPIES
  __pipeline_memcpy_async(&shared, &global, sizeof(E));
#else
  shared = global;
#endif
}

__device__ __forceinline__ void finish_copies() {
#if BATCHED_ASYNC_COPIES
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
  __syncthreads();
}

// The batch dimensions of a MatrixBatch, in a form that a kernel can be given.
struct BatchDims {
  int rank;
  MatrixBatch::Dim dims[kMaxGpuBatchDims];

  BatchDims() = default;
  explicit BatchDims(const MatrixBatch& batch)
      : rank(static_cast<int>(batch.dims.size())) {
    TORCH_INTERNAL_ASSERT(rank <= kMaxGpuBatchDims);
    std::copy(batch.dims.begin(), batch.dims.end(), dims);
  }

  __device__ __forceinline__ int64_t offset(int64_t index) const {
    int64_t result = 0;
    for (int d = 0; d + 1 < rank; ++d) {
      result += index % dims[d].size * dims[d].stride;
      index /= dims[d].size;
    }
    return result + index * dims[rank - 1].stride;
  }
};

// An input that one thread can read again, for the rare matrix that needs it.
struct Source {
  const void* data;
  int64_t row_stride, col_stride;
  BatchDims batch;

  template <typename E>
  __device__ __forceinline__ void
  read(int64_t index, bool transposed, Matrix<E> to) const {
    const E* const from = static_cast<const E*>(data) + batch.offset(index);
    const int64_t down = transposed ? col_stride : row_stride,
                  right = transposed ? row_stride : col_stride;
    assign(to, [&](Index i, Index j) { return from[i * down + j * right]; });
  }
};

// The matrices [first, first + count) of a batch, in one block's shared memory.
template <typename E>
struct Block {
  int64_t first;
  unsigned count, slab_size;
  E* slabs;
  // Scratch: where each matrix lies in the tensor that is being moved.
  int64_t* offsets;
};

// Moves a block's matrices between a tensor and a region of their slabs.
// Neighbouring threads take neighbouring elements of the tensor. A thread keeps
// its row and column from one matrix to the next, and so divides only once.
template <typename E>
class Transfer {
  using V = real_t<E>;

 public:
  Transfer() = default;
  Transfer(const MatrixBatch& batch, Region region, Part part)
      : data_(batch.data),
        dtype_(batch.dtype),
        region_(region),
        part_(part),
        by_rows_(
            batch.rows == 1 ||
            (batch.cols > 1 && batch.col_stride < batch.row_stride)),
        batch_(batch) {
    const MatrixBatch view = batch.transposed(by_rows_);
    line_ = static_cast<unsigned>(view.rows);
    entries_ = static_cast<unsigned>(view.rows * view.cols);
    step_ = view.row_stride;
    line_stride_ = view.col_stride;
  }

  __device__ __forceinline__ void load(const Block<E>& block) const {
    if (dtype_ == kInt) {
      walk<int32_t>(block, [&](int32_t x, E* slab, int i, int) {
        region_.reals_in(slab)[i] = V(x);
      });
    } else if (holds_reals()) {
      walk<V>(block, [&](const V& x, E* slab, int i, int j) {
        start_copy(region_.reals_in(slab)[i + j * region_.ld], x);
      });
    } else if (is_complex_v<E> && part_ == Part::Conjugate) {
      walk<E>(block, [&](E x, E* slab, int i, int j) {
        slot(slab, i, j) = conj(x);
      });
    } else {
      walk<E>(block, [&](const E& x, E* slab, int i, int j) {
        start_copy(slot(slab, i, j), x);
      });
    }
  }

  __device__ __forceinline__ void store(const Block<E>& block) const {
    if (dtype_ == kInt) {
      walk<int32_t>(block, [&](int32_t& x, E* slab, int i, int) {
        x = static_cast<int32_t>(region_.reals_in(slab)[i]);
      });
    } else if (holds_reals()) {
      walk<V>(block, [&](V& x, E* slab, int i, int) {
        x = region_.reals_in(slab)[i];
      });
    } else {
      walk<E>(block, [&](E& x, E* slab, int i, int j) {
        const E entry = slot(slab, i, j);
        const bool kept = part_ == Part::Upper ? i <= j
            : part_ == Part::Lower             ? i >= j
                                   : part_ != Part::UnitLower || i > j;
        x = select(
            mask_t<E>{kept},
            select(mask_t<E>{part_ == Part::Conjugate}, conj(entry), entry),
            E(V(i == j)));
      });
    }
  }

 private:
  // Whether the tensor is real although the slab is complex.
  __device__ __forceinline__ bool holds_reals() const {
    return is_complex_v<E> && (dtype_ == kFloat || dtype_ == kDouble);
  }

  // Calls move(element, slab, i, j) for each of the block's elements.
  template <typename Stored, typename Move>
  __device__ __forceinline__ void walk(const Block<E>& block, const Move& move)
      const {
    if (batch_.rank == 1) {
      const int64_t stride = batch_.dims[0].stride;
      walk(
          static_cast<Stored*>(data_) + block.first * stride,
          [=](unsigned matrix) { return matrix * stride; },
          block,
          move);
      return;
    }
    __syncthreads();
    if (threadIdx.x < block.count) {
      block.offsets[threadIdx.x] = batch_.offset(block.first + threadIdx.x);
    }
    __syncthreads();
    walk(
        static_cast<Stored*>(data_),
        [&](unsigned matrix) { return block.offsets[matrix]; },
        block,
        move);
  }

  template <typename Stored, typename Offset, typename Move>
  __device__ __forceinline__ void walk(
      Stored* data,
      const Offset& offset_of,
      const Block<E>& block,
      const Move& move) const {
    const unsigned at_once =
        entries_.divisor < blockDim.x ? entries_.div(blockDim.x) : 1;
    BATCHED_NO_UNROLL
    for (unsigned e = threadIdx.x; e < at_once * entries_.divisor;
         e += blockDim.x) {
      const auto matrix = entries_.divmod(e);
      const auto line = line_.divmod(matrix.mod);
      Stored* const element = data + line.div * line_stride_ + line.mod * step_;
      const int i = static_cast<int>(by_rows_ ? line.div : line.mod),
                j = static_cast<int>(by_rows_ ? line.mod : line.div);
      BATCHED_NO_UNROLL
      for (unsigned m = matrix.div; m < block.count; m += at_once) {
        move(element[offset_of(m)], block.slabs + m * block.slab_size, i, j);
      }
    }
  }

  __device__ __forceinline__ E& slot(E* slab, int i, int j) const {
    return slab[region_.offset + i + j * region_.ld];
  }

  void* data_;
  ScalarType dtype_;
  Region region_;
  Part part_;
  // Memory is walked in order, as lines of elements that lie `step_` apart.
  bool by_rows_;
  BatchDims batch_;
  at::cuda::detail::IntDivider<unsigned> line_, entries_;
  int64_t step_, line_stride_;
};

} // namespace at::native::batched::gpu
