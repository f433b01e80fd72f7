#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>
#include <c10/core/Scalar.h>

// The hooks of elementwise ops: see Note [Elementwise ops on small matrices].
// Their results are the same, bit for bit, as those of the ops' own kernels.

namespace at::native::batched {

// A quick test of two operands, or of a copy's source and target. Most calls
// fail it, and so are neither slowed nor counted.
bool may_be_tiled(const TensorBase& a, const TensorBase& b);

// `op` is arithmetic or a comparison.
bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const TensorBase& result);

// result := a + alpha b
bool try_add(
    const TensorBase& a,
    const TensorBase& b,
    const Scalar& alpha,
    const TensorBase& result);

bool try_copy(const TensorBase& target, const TensorBase& source);

// triu if `upper` is set, and tril if not.
bool try_triangle(
    const TensorBase& self,
    int64_t diagonal,
    bool upper,
    const TensorBase& result);

} // namespace at::native::batched
