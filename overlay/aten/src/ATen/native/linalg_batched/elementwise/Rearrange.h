#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>

// The hooks of cat and of indexing: see
// Note [Elementwise ops on small matrices].

namespace at {
struct TensorIteratorBase;
}

namespace at::native::batched {

// Whether these tensors join into many short rows. Most calls fail this quick
// test, and so are neither slowed nor counted.
bool may_join(const ITensorListRef& tensors, int64_t dim);

// The op's meta function has checked the arguments.
bool try_cat(
    const ITensorListRef& tensors,
    int64_t dim,
    const TensorBase& result);

// A quick test of the tensor that is indexed.
bool may_index(const TensorBase& self);

// These are the iterator, sizes and strides from the op's meta function.
bool try_index(
    const TensorIteratorBase& iter,
    IntArrayRef indexed_sizes,
    IntArrayRef indexed_strides);

} // namespace at::native::batched
