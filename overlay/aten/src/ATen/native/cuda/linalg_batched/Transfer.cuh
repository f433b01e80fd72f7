#pragma once

#include <ATen/native/linalg_batched/Limits.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>
#include <ATen/cuda/detail/IntegerDivider.cuh>

namespace at::native::batched::gpu {

constexpr int kThreads = 128;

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
    assign(
        to, [&](int64_t i, int64_t j) { return from[i * down + j * right]; });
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
// Neighbouring threads take neighbouring elements of the tensor, whichever
// matrix those belong to. Each move begins and ends with a barrier.
template <typename E>
class Transfer {
  using V = real_t<E>;
  using T = typename V::value_type;
  // Aligned, so that an entry takes one instruction.
  struct alignas(sizeof(E)) Element {
    E entry;
  };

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
    locate(block);
    if (dtype_ == kInt) {
      read<int32_t>(block, [&](int32_t x, E* slab, int i, int) {
        region_.reals_in(slab)[i] = V(x);
      });
    } else {
      read<Element>(block, [&](Element x, E* slab, int i, int j) {
        slot(slab, i, j) = part_ == Part::Conjugate ? conj(x.entry) : x.entry;
      });
    }
    __syncthreads();
  }

  __device__ __forceinline__ void store(const Block<E>& block) const {
    locate(block);
    for (unsigned e = threadIdx.x; e < total(block); e += kThreads) {
      const Place at = place(block, e);
      if (dtype_ == kInt) {
        static_cast<int32_t*>(data_)[at.offset] =
            static_cast<int32_t>(region_.reals_in(at.slab)[at.i].value);
      } else if (is_complex_v<E> && (dtype_ == kFloat || dtype_ == kDouble)) {
        static_cast<T*>(data_)[at.offset] =
            region_.reals_in(at.slab)[at.i].value;
      } else {
        static_cast<Element*>(data_)[at.offset] = {entry(at.slab, at.i, at.j)};
      }
    }
    __syncthreads();
  }

 private:
  struct Place {
    int64_t offset;
    E* slab;
    int i, j;
  };

  __device__ __forceinline__ void locate(const Block<E>& block) const {
    if (threadIdx.x < block.count) {
      block.offsets[threadIdx.x] = batch_.offset(block.first + threadIdx.x);
    }
    __syncthreads();
  }

  __device__ __forceinline__ unsigned total(const Block<E>& block) const {
    return block.count * entries_.divisor;
  }

  __device__ __forceinline__ Place
  place(const Block<E>& block, unsigned element) const {
    const auto matrix = entries_.divmod(element);
    const auto line = line_.divmod(matrix.mod);
    return {
        block.offsets[matrix.div] + line.div * line_stride_ + line.mod * step_,
        block.slabs + matrix.div * block.slab_size,
        static_cast<int>(by_rows_ ? line.div : line.mod),
        static_cast<int>(by_rows_ ? line.mod : line.div)};
  }

  // A thread has several loads in flight, since few threads fit beside their
  // slabs.
  template <typename Stored, typename Put>
  __device__ __forceinline__ void read(const Block<E>& block, const Put& put)
      const {
    constexpr int kDepth = sizeof(Stored) == sizeof(E) ? 32 / sizeof(E) : 1;
    const unsigned end = total(block);
    for (unsigned e = threadIdx.x; e < end; e += kDepth * kThreads) {
      Place places[kDepth];
      Stored values[kDepth];
      BATCHED_UNROLL
      for (int t = 0; t < kDepth; ++t) {
        const unsigned next = e + t * kThreads;
        places[t] = place(block, next < end ? next : e);
        values[t] = static_cast<const Stored*>(data_)[places[t].offset];
      }
      BATCHED_UNROLL
      for (int t = 0; t < kDepth; ++t) {
        put(values[t], places[t].slab, places[t].i, places[t].j);
      }
    }
  }

  __device__ __forceinline__ E& slot(E* slab, int i, int j) const {
    return slab[region_.offset + i + j * region_.ld];
  }

  __device__ __forceinline__ E entry(E* slab, int i, int j) const {
    switch (part_) {
      case Part::Conjugate:
        return conj(slot(slab, i, j));
      case Part::Upper:
        return i <= j ? slot(slab, i, j) : E(V(0));
      case Part::Lower:
        return i >= j ? slot(slab, i, j) : E(V(0));
      case Part::UnitLower:
        return i > j ? slot(slab, i, j) : E(V(i == j));
      default:
        return slot(slab, i, j);
    }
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
