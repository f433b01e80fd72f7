#pragma once

#include <ATen/core/TensorBase.h>
#include <c10/core/Scalar.h>
#include <c10/util/OptionalArrayRef.h>

// The hooks of reductions over a few terms, and of cross. Their results are the
// same, bit for bit, as those of the ops' own kernels. The ops' meta functions
// have checked the arguments.

namespace at::native::batched {

bool try_vector_norm(
    const TensorBase& self,
    const Scalar& ord,
    OptionalIntArrayRef dims,
    const TensorBase& result);

// amax if `is_largest` is set, and amin if not.
bool try_extreme_values(
    const TensorBase& self,
    IntArrayRef dims,
    bool is_largest,
    const TensorBase& values);

// max and min along a dimension, or argmax and argmin if `values` is null.
bool try_extreme_places(
    const TensorBase& self,
    std::optional<int64_t> dim,
    bool is_largest,
    const TensorBase* values,
    const TensorBase& indices);

// A quick test for all and any of a whole tensor.
bool may_scan(const TensorBase& self);

// all if `wants_all` is set, and any if not.
bool try_all_or_any(
    const TensorBase& self,
    OptionalIntArrayRef dims,
    bool wants_all,
    const TensorBase& result);

// A quick test. Most calls fail it, and so are neither slowed nor counted.
bool may_cross_in_tiles(const TensorBase& a, const TensorBase& b);

bool try_cross(
    const TensorBase& a,
    const TensorBase& b,
    int64_t dim,
    const TensorBase& result);

} // namespace at::native::batched
