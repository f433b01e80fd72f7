#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

// Note [Fold functions]
// A function named fold_OP takes the arguments of its op. If many right-hand
// sides share a matrix, it folds them as in Note [Folding a batch into
// right-hand sides], calls the op again, and returns results with the op's own
// shapes and strides. It returns nothing if folding would not pay. It also
// returns nothing for invalid arguments, which the op then reports itself.

namespace at::native::batched {

// Where in the dispatcher a fold runs.
enum class Level {
  Kernel, // below autograd
  Composite, // above autograd, with derivative formulas that fold by themselves
  Autograd, // above autograd, with formulas that do not fold
};

using FourTensors = std::tuple<Tensor, Tensor, Tensor, Tensor>;

} // namespace at::native::batched
