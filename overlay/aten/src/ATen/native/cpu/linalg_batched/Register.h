#pragma once

#include <ATen/Dispatch.h>
#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/Limits.h>

#if AT_BATCHED_LANES_ENABLED()
#include <ATen/native/cpu/linalg_batched/Plan.h>

// Registers a kernel for its stub, with the plan for its first argument's
// dtype. REGISTER_DISPATCH would leave AVX-512 out.
#define REGISTER_LANE_KERNEL(stub, kernel)                                     \
  template <typename... Args>                                                  \
  static void kernel##_by_dtype(const batched::MatrixBatch& A, Args... args) { \
    AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(A.dtype, #stub, [&] {               \
      batched::kernel<batched::Plan<batched::entry_t<scalar_t>>>(A, args...);  \
    });                                                                        \
  }                                                                            \
  ALSO_REGISTER_AVX512_DISPATCH(stub, &kernel##_by_dtype)
// Registers a function that has no plan.
#define REGISTER_TILED_KERNEL(stub, function) \
  ALSO_REGISTER_AVX512_DISPATCH(stub, &batched::function)
#else
#define REGISTER_TILED_KERNEL(stub, function) \
  ALSO_REGISTER_AVX512_DISPATCH(stub, nullptr)
#define REGISTER_LANE_KERNEL(stub, kernel) \
  ALSO_REGISTER_AVX512_DISPATCH(stub, nullptr)
#endif
