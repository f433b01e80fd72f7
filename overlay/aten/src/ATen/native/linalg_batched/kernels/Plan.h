#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

// Note [Kernels and plans]
// A kernel is a function template apply_OP<Plan>, which serves every device. On
// the host it tells a plan what to move between its tensors and a slab, which
// is the fast memory of one matrix or of one group of matrices. It then
// launches the work on that slab. The device's own Plan provides:
//
//   Entry                       the entry type: see Note [Lane types]
//   Plan(count, width)          for `count` matrices, and work on each that up
//                               to `width` threads can share
//   add(rows, cols)             a region of scratch memory
//   load(batch)                 a region that is filled before the work
//   store(region, batch, part)  writes a region to a tensor after the work
//   produce(batch, part)        a new region that is stored after the work
//   sides(B, X, part, part)     right-hand sides, which turn from B into X
//   launch(cost, work)          calls work(team, slab) for every matrix
//   launch_factorization(A, ...) the same, for work that factors A
//
// `cost` is a rough count of the work's operations on entries. An int32 tensor
// and a real tensor have real entries in their regions. A matrix's inputs are
// read before its outputs are written, so an output may lie exactly on an
// input.
//
// Note [Teams]
// The threads that work on one slab are its team. On the CPU that is one
// thread. A team provides:
//
//   leads()                     true in one thread, which does the serial work
//   sync()                      a barrier, which every thread has to reach
//   share(begin, end, f)        one thread calls f(j), for each j in the range
//   columns(A, f)               shares out A's columns, as f(j, some columns)
//   sides(region, slab, f)      the same for right-hand sides, as f(some)
//
// A factorization is scheduled differently in SIMD lanes and across the threads
// of a GPU. A kernel therefore calls it as a function of the team, such as
// factor_lu(team, ...), which each device defines next to its registrations.

// Marks a kernel's work, which a GPU's compiler builds for the device alone.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define BATCHED_DEVICE __device__
#else
#define BATCHED_DEVICE
#endif

namespace at::native::batched {

// A column-major matrix in a slab.
struct Region {
  int offset = 0, rows = 0, cols = 0, ld = 0;

  template <typename E>
  BATCHED_INLINE Matrix<E> in(E* slab) const {
    return {slab + offset, rows, cols, ld};
  }
  // Real numbers, such as pivots or singular values, lie densely from its top.
  template <typename E>
  BATCHED_INLINE real_t<E>* reals_in(E* slab) const {
    return reinterpret_cast<real_t<E>*>(slab + offset);
  }
};

// What a tensor takes of a region. Beyond a triangle it gets zeros.
enum class Part { All, Conjugate, Upper, Lower, UnitLower };

constexpr Part conjugate_if(bool conjugated) {
  return conjugated ? Part::Conjugate : Part::All;
}

} // namespace at::native::batched

// Declares the stub of a kernel, which takes the kernel's arguments.
#define DECLARE_LANE_KERNEL(kernel, stub) \
  DECLARE_DISPATCH(decltype(&batched::kernel<void>), stub)
