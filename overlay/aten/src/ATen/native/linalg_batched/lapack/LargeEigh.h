#pragma once

#include <ATen/core/Tensor.h>

// These run eigh by the op's own kernel, but give it the order of rows and the
// signs that lanes have: see Note [Graded matrices] and Note [Signs of
// vectors]. V is empty if only the values are wanted.

namespace at::native::batched {

// Calls the op's own kernel with no adjustment, on any device.
void call_eigh(const Tensor& A, bool upper, Tensor L, Tensor V);

// Whether adjusted_eigh differs from call_eigh.
bool eigh_needs_adjusting(const Tensor& A, bool upper, const Tensor& V);

// This runs on the CPU only. A has to be finite, and must not overlap L or V.
void adjusted_eigh(
    const Tensor& A,
    bool upper,
    const Tensor& L,
    const Tensor& V);

} // namespace at::native::batched
