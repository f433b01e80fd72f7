"""Fixes the sides of small matrices in a graph of `dynamic=True`, which makes every size dynamic.

A kernel is built for one shape of item. Fixing a side guards on it, so other sides compile again.
That happens at most once, since only the first compile of a function fixes anything.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch._guards import CompileContext, TracingContext
from torch.fx import Graph, Node

from .costs import BATCHED_PRODUCTS, FEWEST_ITEMS, is_layer
from .factors import FACTORIZATIONS, LONGEST_SIDE
from .nodes import name_of, results
from .spans import hint_of, size_of


def _matrices(node: Node) -> list[torch.Tensor]:
    """The operands of an op on many small matrices, going by the sizes of this first call."""
    if name_of(node) not in FACTORIZATIONS | BATCHED_PRODUCTS:
        return []
    operands = [x for source in node.all_input_nodes for x in results(source) if x.dim() > 2]
    if any(x.device.type != "cpu" or None in map(hint_of, x.shape) for x in operands):
        return []
    is_small = all(hint_of(side) <= LONGEST_SIDE for x in operands for side in x.shape[-2:])
    is_many = any(math.prod(map(hint_of, x.shape[:-2])) >= FEWEST_ITEMS for x in operands)
    return operands if is_small and is_many else []


def _marked(mode: Any) -> Iterator[Any]:
    """The sizes that the user has marked as dynamic. Fixing one may be an error."""
    for tracked in mode.shape_env.tracked_fakes or ():
        constraints = getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        for dim, constraint in enumerate(constraints):
            if constraint is not None:
                yield size_of(tracked.fake.shape[dim])


def fix_sides(graph: Graph) -> None:
    identity, context = CompileContext.current_compile_id(), TracingContext.try_get()
    # The guards of a graph that comes after the partition would be too late for some of its code.
    kind = "".join((context and context.aot_graph_name) or ())
    if not kind.endswith(("inference", "joint")) or not identity or identity.frame_compile_id != 0:
        return
    if any(map(is_layer, graph.nodes)):
        return
    matrices = [x for node in graph.nodes for x in _matrices(node)]
    sides = [side for x in matrices for side in x.shape[-2:] if not isinstance(size_of(side), int)]
    if not sides:
        return
    # A size that also counts items has to stay dynamic.
    kept = [*_marked(matrices[0].fake_mode), *(size_of(x.shape[0]) for x in matrices)]
    symbols = {symbol for size in kept for symbol in getattr(size, "free_symbols", ())}
    if not any(symbols & size_of(side).free_symbols for side in sides):
        for side in sides:
            int(side)
