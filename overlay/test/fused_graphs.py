# Owner(s): ["module: linear algebra"]
"""Compiles functions, and proves that their ops ran in fused regions."""

import contextlib
import importlib
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

from batched_linalg_utils import policy

# No number of lanes divides this.
COUNT = 67
WHOLE = "runs to the end of the graph"


def part(name):
    """A module of the compiler. The drop-in has it only once it is enabled."""
    return importlib.import_module(f"torch.linalg._fusion.{name}")


@contextlib.contextmanager
def regions():
    """Lists the regions that run in the block."""
    calls, observers = [], part("runtime").observers
    observers.append(calls.append)
    try:
        yield calls
    finally:
        observers.remove(calls.append)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, **{"dynamic": False, **options})


def step(function, inputs):
    """The results, and then the gradients for fixed cotangents."""
    results = tree_leaves(function(*inputs))
    leaves = [x for x in inputs if x.requires_grad]
    outputs = [x for x in results if x.requires_grad]
    weights = [torch.arange(x.numel()).view(x.shape).remainder(7).to(x) / 4 - 1 for x in outputs]
    gradients = torch.autograd.grad(outputs, leaves, weights, allow_unused=True) if outputs else ()
    return [*results, *(x for x in gradients if x is not None)]


def in_double(inputs):
    return [
        x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
        for x in inputs
    ]


def assert_as_accurate(found, eager, right):
    """Each result is as near the right one as eager's, and is not finite in the same places."""
    for k, (x, y, z) in enumerate(zip(found, eager, right, strict=True)):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), k
        if not x.is_floating_point():
            assert torch.equal(x, y), k
            continue
        finite = y.isfinite()
        torch.testing.assert_close(x[~finite], y[~finite], equal_nan=True, msg=f"result {k}")
        x, y, z = (t.detach()[finite & z.isfinite()].double() for t in (x, y, z))
        least = (1e-11 if found[k].dtype == torch.float64 else 2e-6) * max(z.norm(), 1e-3)
        assert (x - z).norm() <= 8 * (y - z).norm() + least, (k, (x - z).norm(), (y - z).norm())


def check(function, *inputs, whole=True, route="fused", **options):
    """Fuses all that can be, and returns the regions. Unless `whole` is false, no op ends one."""
    with policy("lanes"):
        eager, right = step(function, inputs), step(function, in_double(inputs))
        function = compiled(function, **options)
        with regions() as calls:
            found = step(function, inputs)
        # This is how the regions run when a lane fails.
        with contextlib.ExitStack() as stack:
            for runner in part("runtime").runners.values():
                stack.enter_context(mock.patch.object(runner, "kernel", None))
            assert_as_accurate(step(function, inputs), eager, right)
    assert calls and calls[0].route == route, calls
    assert not whole or all(call.ending == WHOLE for call in calls), calls
    assert_as_accurate(found, eager, right)
    return calls
