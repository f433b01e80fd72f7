#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/detail/MPSHooksInterface.h>

namespace at::native::mps {

// Before macOS 15, the MPS kernels of tril, triu and sum lose what they write
// to an output that has strides or an offset. An op that hands them its own
// output refuses such a one. Any other device passes.
inline void check_output_is_dense(const char* op, const TensorBase& out) {
  TORCH_CHECK(
      !out.is_mps() || (out.is_contiguous() && out.storage_offset() == 0) ||
          at::detail::getMPSHooks().isOnMacOSorNewer(15, 0),
      op,
      ": before macOS 15, out= on MPS has to be contiguous, and to start where "
      "its storage does");
}

} // namespace at::native::mps
