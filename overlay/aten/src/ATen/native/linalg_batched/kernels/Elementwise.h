#pragma once

#include <ATen/native/DispatchStub.h>
#include <ATen/native/linalg_batched/Limits.h>
#include <c10/util/DimVector.h>

#include <vector>

// Note [Elementwise ops on small matrices]
// TensorIterator runs one inner loop for each row. On a batch of small matrices
// with a transposed or broadcast operand, those loops have three or four steps.
// This kernel instead gathers such an operand into the output's order, some
// hundreds of elements at a time, and then runs one vector loop over them.
// Indexing by a short list and joining short rows are gathers of the same kind.

namespace at::native {
namespace batched {

enum class Elementwise {
  Copy,
  // Each row of the output is the inputs' rows, one after another.
  Join,
  // Keeps those bits of the first input that are set in the second.
  Mask,
  // Takes the second input where the first is true, and the third elsewhere.
  Where,
  Add,
  Sub,
  Mul,
  Div,
  AddComplex,
  SubComplex,
  // The first input is complex, and the second is real.
  MulByReal,
  DivByReal,
  // These give bool.
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
};

// The longest innermost dimension that the kernel takes. Longer rows get a
// dimension of size 1 before them.
constexpr int64_t kLongestElementwiseRow = kMaxLaneSize * kMaxLaneSize;

// An output that is dense in the order of `sizes`, and its inputs.
struct ElementwiseCall {
  struct Input {
    const void* data;
    // A condition's elements take 1 byte, and others take 4, 8 or 16.
    // Arithmetic reads them as float or double, or as pairs of those.
    int64_t element_size;
    // Strides and offsets count elements.
    c10::DimVector strides;
    // If this is not empty, it lists the offsets of the elements of a row. It
    // then stands in for the first size and the first stride.
    std::vector<int64_t> row;
  };

  void* output = nullptr;
  int64_t element_size = 0;
  // Innermost first. There are at least two.
  c10::DimVector sizes;
  c10::SmallVector<Input, 3> inputs;
};

// Returns false if a product of MulByReal underflowed to zero. The op's own
// kernel then has to run, since its sign for such a zero depends on the place.
using tiled_elementwise_fn = bool (*)(Elementwise, const ElementwiseCall&);

} // namespace batched

DECLARE_DISPATCH(batched::tiled_elementwise_fn, tiled_elementwise_stub)

} // namespace at::native
