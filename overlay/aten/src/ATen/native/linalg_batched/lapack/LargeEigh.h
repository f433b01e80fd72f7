#pragma once

#include <ATen/core/Tensor.h>

// eigh by the op's own kernel, with the order of rows and the signs that lanes
// have: see Note [Graded matrices] and Note [Signs of vectors]. V is empty for
// the values alone.

namespace at::native::batched {

// The op's own kernel and nothing else, on any device.
void call_eigh(const Tensor& A, bool upper, Tensor L, Tensor V);

// Whether adjusted_eigh differs from call_eigh.
bool eigh_needs_adjusting(const Tensor& A, const Tensor& V);

// For the CPU. A is finite, and lies apart from L and V.
void adjusted_eigh(
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V);

} // namespace at::native::batched
