#pragma once

#include <ATen/core/TensorBase.h>
#include <c10/util/OptionalArrayRef.h>

// The hook of sum, for the rows or columns of small matrices: see
// Note [Short sums].

namespace at::native::batched {

// A quick test. Most calls fail it, and so are neither slowed nor counted.
bool may_sum_in_tiles(const TensorBase& self, OptionalIntArrayRef dims);

// `dims` has been checked against `self`.
bool try_sum(
    const TensorBase& self,
    OptionalIntArrayRef dims,
    const TensorBase& result);

} // namespace at::native::batched
