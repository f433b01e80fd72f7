"""Lets Inductor's graphs call the gradients' kernels: see Note [Backward ops].

Importing this file registers what the trace needs.
"""

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor


def _is_traced_by_inductor(tensors: list[Tensor]) -> bool:
    # A subclass such as DTensor would refuse an op that it does not know.
    if any(type(tensor) is not FunctionalTensor for tensor in tensors):
        return False

    from torch._inductor import config
    from torch._inductor.virtualized import NullHandler, V
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    # Inductor sets this mode only while it traces. Sizes that depend on data cannot be routed.
    return not (
        isinstance(V.fake_mode, NullHandler)
        or config.cpp_wrapper
        or any(free_unbacked_symbols(tensor.shape) for tensor in tensors)
    )


_library = torch.library.Library("batched_linalg", "FRAGMENT")
_library.define("is_traced_by_inductor(Tensor[] tensors) -> bool")
_library.impl("is_traced_by_inductor", _is_traced_by_inductor, "CompositeImplicitAutograd")
