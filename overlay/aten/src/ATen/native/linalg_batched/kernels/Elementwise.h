#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/Limits.h>
#include <c10/util/SmallVector.h>

#include <array>

// Note [Elementwise ops on small matrices]
// TensorIterator runs one inner loop for each row. On a batch of small matrices
// with a transposed or broadcast operand, those loops have three or four steps.
// This kernel instead gathers such an operand into the output's order, some
// hundreds of elements at a time, and then runs one vector loop over them.

namespace at::native {
namespace batched {

enum class Elementwise {
  Copy,
  // Keeps those bits of the first operand that are set in the second.
  Mask,
  Add,
  Sub,
  Mul,
  Div,
  // These give bool.
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
};

// The longest innermost dimension that the kernel takes.
constexpr int64_t kLongestElementwiseRow = kMaxLaneSize * kMaxLaneSize;

// An output that is dense in the order of `dims`, and its operands.
struct ElementwiseCall {
  struct Dim {
    int64_t size;
    // These count elements.
    std::array<int64_t, 2> strides;
  };

  // The operands' elements take 4 or 8 bytes. Arithmetic reads them as float or
  // double.
  int64_t element_size;
  void* output;
  // The second is null for a copy.
  std::array<const void*, 2> inputs;
  // Innermost first. There are at least two.
  c10::SmallVector<Dim, 6> dims;
};

} // namespace batched

DECLARE_DISPATCH(
    void (*)(batched::Elementwise, const batched::ElementwiseCall&),
    tiled_elementwise_stub)

} // namespace at::native
