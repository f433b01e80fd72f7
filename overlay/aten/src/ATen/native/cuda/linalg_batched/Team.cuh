#pragma once

#include <ATen/native/cuda/linalg_batched/Transfer.cuh>

#include <atomic>

// A GPU's teams: see Note [Teams]. A factorization is written as steps in which
// the leader works alone, or the members share out rows or columns.
//
// sync() is a barrier of the whole block, so nothing depends on the size of a
// warp, and every thread has to reach it. Threads without a matrix are in a
// team too, and get no work.

namespace at::native::batched::gpu {

// A thread that holds an N x N matrix in its registers. Its loops unroll, so
// that every index is a constant.
template <int N>
struct Alone {
  __device__ __forceinline__ bool leads() const {
    return true;
  }
  __device__ __forceinline__ void sync() const {}

  template <int K = 0, typename F>
  __device__ __forceinline__ void steps(Index, const F& f) const {
    if constexpr (K < N) {
      f(K);
      steps<K + 1>(N, f);
    }
  }

  template <typename F>
  __device__ __forceinline__ void share(int begin, Index, const F& f) const {
    BATCHED_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j >= begin) {
        f(j);
      }
    }
  }
};

// A team's leader, while it works without the others and so without barriers.
struct Leader : Solo {
  template <typename F>
  __device__ __forceinline__ void steps(Index count, const F& f) const {
    share(0, count, f);
  }

  template <typename E, typename F>
  __device__ __forceinline__ void factor(Matrix<E> A, const F& factorize)
      const {
    factorize(*this, A);
  }
};

// Threads that work in shared memory.
struct Team {
  static constexpr int kIdle = 1 << 20;

  int member, size;
  // The place of the team's matrix in the batch.
  int64_t index;

  __device__ __forceinline__ bool leads() const {
    return member == 0;
  }
  __device__ __forceinline__ void sync() const {
    __syncthreads();
  }

  // Every thread takes each step.
  template <typename F>
  __device__ __forceinline__ void steps(Index count, const F& f) const {
    BATCHED_NO_UNROLL
    for (int k = 0; k < count; ++k) {
      f(k);
    }
  }

  // One member calls f(j), for each j in [begin, end).
  template <typename F>
  __device__ __forceinline__ void share(int begin, Index end, const F& f)
      const {
    BATCHED_NO_UNROLL
    for (int j = begin + member; j < end; j += size) {
      f(j);
    }
  }

  // Calls f(j, column j of B), each in one member.
  template <typename E, typename F>
  __device__ __forceinline__ void columns(Matrix<E> B, const F& f) const {
    share(0, B.cols, [&](int j) { f(j, B.from(0, j).top_left(B.rows, 1)); });
  }

  template <typename E, typename F>
  __device__ __forceinline__ void sides(Region X, E* slab, const F& f) const {
    columns(X.in(slab), [&](int, Matrix<E> x) { f(x); });
  }

  // Telling the host of invalid input would mean waiting for the device.
  template <typename Mask>
  __device__ __forceinline__ bool rejects(Mask invalid, std::atomic<bool>*)
      const {
    CUDA_KERNEL_ASSERT(!(leads() && any(invalid)));
    return any(invalid);
  }

  template <typename E>
  __device__ __forceinline__ void
  read(const Source& source, bool transposed, Matrix<E> to) const {
    source.read(index, transposed, to);
  }

  __device__ __forceinline__ Leader alone() const {
    return {};
  }

  // Calls factorize(team, A) with the team and the copy of A that suit it best.
  template <typename E, typename F>
  __device__ __forceinline__ void factor(Matrix<E> A, const F& factorize)
      const {
    factorize(*this, A);
  }
};

// A team whose leader factors the matrix in its registers. The matrix is
// square, and has from Least to Most rows. A kernel holds as many registers as
// its largest size needs, so the smallest sizes have a kernel of their own.
template <int Least, int Most>
struct RegisterTeam : Team {
  template <int N = Least, typename E, typename F>
  __device__ __forceinline__ void factor(Matrix<E> A, const F& factorize)
      const {
    if constexpr (N <= Most) {
      if (A.rows != N) {
        factor<N + 1>(A, factorize);
        return;
      }
      if (leads()) {
        E entries[N * N];
        copy<N * N>(A.data, entries);
        factorize(Alone<N>{}, Matrix<E>{entries, N, N, N});
        copy<N * N>(entries, A.data);
      }
      sync();
    }
  }

 private:
  template <int Count, typename E>
  static __device__ __forceinline__ void copy(const E* from, E* to) {
    BATCHED_UNROLL
    for (int i = 0; i < Count; ++i) {
      to[i] = from[i];
    }
  }
};

} // namespace at::native::batched::gpu
