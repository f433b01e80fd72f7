"""Fuses chains of ops on small items into lane kernels, under torch.compile.

Inductor calls `before_partition` and `fuse`. The passes are, in their order:

    sides       fixes the sides of small matrices, if every size is dynamic
    recompute   chooses what the backward graph computes again
    costs       finds the seeds of regions, and says whether a region pays
    regions     grows a region, by running its ops on one item
    trace       does that, with the rules in views, pointwise, reductions, choices, factors and
                gradients
    program     folds the arithmetic that results
    schedule    puts it in order
    emit        writes it as C++, which build compiles
    rewrite     replaces the region by one op, which runtime implements

See also Note [Fused regions]. Importing this package registers that op, but not Inductor.
"""

import os

import torch
from torch.fx import Graph, GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from . import build, runtime

__all__ = ["before_partition", "cache_key", "fuse", "runtime"]
VARIABLE = "ATEN_OVERLAY_FUSION"


def _is_wanted() -> bool:
    setting = os.environ.get(VARIABLE) or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"{VARIABLE} has to be 0 or 1, and is {setting!r}")
    return setting == "1" and torch.ops.batched_linalg.policy() in ("auto", "lanes")


def _may_fuse() -> bool:
    from torch._inductor import config
    from torch._inductor.virtualized import V

    # These graphs run without Python, and perhaps without the overlay.
    return _is_wanted() and not (config.cpp_wrapper or V.aot_compilation is True)


def _is_forced() -> bool:
    return bool(torch.ops.batched_linalg.policy() == "lanes")


def cache_key() -> str:
    """What the caches of compiled graphs have to tell apart, beside the policy."""
    return build.digest() if _is_wanted() else ""


def before_partition(module: GraphModule, forward_outputs: int) -> None:
    if _may_fuse():
        from .recompute import mark_recomputed
        from .sides import fix_sides

        with _disable_current_modes():
            fix_sides(module.graph)
            mark_recomputed(module, forward_outputs, _is_forced())


def fuse(graph: Graph) -> None:
    """Takes a graph after the user's own passes, and before Inductor brings in mutation."""
    if _may_fuse():
        from .regions import regions_of
        from .rewrite import replace
        from .sides import fix_sides

        with _disable_current_modes():
            fix_sides(graph)
            for region in regions_of(graph, list(graph.nodes), _is_forced()):
                replace(graph, region)
