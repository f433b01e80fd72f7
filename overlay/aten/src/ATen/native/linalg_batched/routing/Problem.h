#pragma once

#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

// Turns the tensors of a call into the Problem that is routed.

namespace at::native::batched {

inline bool has_kernels(ScalarType dtype) {
  const ScalarType real = toRealValueType(dtype);
  return real == kFloat || real == kDouble;
}

// Why no batched route can take these tensors, or null.
inline const char* find_obstacle(Operands inputs, Operands outputs) {
  if (std::any_of(inputs.begin(), inputs.end(), [](const Tensor& t) {
        return t.numel() == 0;
      })) {
    return "there is nothing to compute";
  }
  const Tensor& first = *inputs.begin();
  const bool on_gpu = first.is_cuda();
  for (const Operands& operands : {inputs, outputs}) {
    for (const Tensor& tensor : operands) {
      if (on_gpu ? tensor.device() != first.device() : !tensor.is_cpu()) {
        return "the tensors are not all on the CPU, or on one CUDA device";
      }
      if (on_gpu && tensor.dim() > kMaxGpuBatchDims + 2) {
        return "the batch has too many dimensions for the GPU kernels";
      }
      if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor()) {
        return "a tensor is lazily conjugated, negated or zero";
      }
    }
  }
  for (const Tensor& tensor : outputs) {
    if (at::has_internal_overlap(tensor) == MemOverlap::Yes) {
      return "an output overlaps itself";
    }
  }
  return nullptr;
}

// Describes a call whose first input is the matrix.
inline Problem problem_of(const Op& op, Operands inputs, Operands outputs) {
  const Tensor& A = *inputs.begin();
  Problem problem{
      &op,
      A.scalar_type(),
      c10::multiply_integers(batch_shape(A)),
      A.size(-2),
      A.size(-1)};
  problem.on_gpu = A.is_cuda();
  problem.obstacle = find_obstacle(inputs, outputs);
  if (!problem.obstacle && !has_kernels(problem.dtype)) {
    problem.obstacle = "there is no kernel for this dtype";
  }
  return problem;
}

} // namespace at::native::batched
