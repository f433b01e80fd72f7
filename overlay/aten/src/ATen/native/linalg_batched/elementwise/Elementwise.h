#pragma once

#include <ATen/core/TensorBase.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>
#include <c10/core/Scalar.h>

// The hooks of elementwise ops: see Note [Elementwise ops on small matrices].
// Their results are the same, bit for bit, as those of the ops' own kernels.
// The may_ functions are quick tests. Most calls fail them, and so are neither
// slowed nor counted.

namespace at::native::batched {

// For two operands of arithmetic, or a copy's source and target.
bool may_be_tiled(const TensorBase& a, const TensorBase& b);

// For a complex operand, and a real one of the same precision.
bool may_scale(const TensorBase& complex, const TensorBase& real);

bool may_compare(const TensorBase& a, const TensorBase& b);
bool may_compare(const TensorBase& a, const Scalar& b);

// `op` is Mul, Div or a comparison.
bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const TensorBase& result);

// `op` is a comparison.
bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const Scalar& b,
    const TensorBase& result);

// result := a + alpha b
bool try_add(
    const TensorBase& a,
    const TensorBase& b,
    const Scalar& alpha,
    const TensorBase& result);

bool try_copy(const TensorBase& target, const TensorBase& source);

// Copies an operand with short rows to the result of a function such as log,
// which the caller then applies there in one long loop. This is only for
// functions whose own kernels put every element through their vector code.
bool may_gather(const TensorBase& self);
bool try_gather(const TensorBase& self, const TensorBase& result);

bool may_select(
    const TensorBase& condition,
    const TensorBase& yes,
    const TensorBase& no);
bool try_where(
    const TensorBase& condition,
    const TensorBase& yes,
    const TensorBase& no,
    const TensorBase& result);

bool try_masked_fill(
    const TensorBase& self,
    const TensorBase& mask,
    const Scalar& value);

// triu if `upper` is set, and tril if not.
bool try_triangle(
    const TensorBase& self,
    int64_t diagonal,
    bool upper,
    const TensorBase& result);

} // namespace at::native::batched
