"""Finds the small tensors whose values are known while compiling, such as masks and indices."""

import math
import operator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .nodes import arguments, fake, is_random, is_tensor, mutates, name_of, results
from .spans import MOST_ENTRIES, shape_of, size_of


def _is_small(tensor: torch.Tensor) -> bool:
    entries = math.prod(shape_of(tensor))
    return tensor.device.type == "cpu" and isinstance(entries, int) and entries <= MOST_ENTRIES


class Constants:
    def __init__(self) -> None:
        self._known: dict[Node, Any] = {}

    def __call__(self, node: Node) -> torch.Tensor | None:
        """A tensor that broadcasts to the value of the node, if that is known."""
        if not is_tensor(node) or fake(node).device.type != "cpu":
            return None
        if name_of(node) == "full" and not isinstance(value := arguments(node)["fill_value"], Node):
            return torch.full((), value, dtype=fake(node).dtype, device="cpu")
        return self._known.get(node)

    def knows(self, node: Node) -> bool:
        return self._known.get(node) is not None or self(node) is not None

    def visit(self, node: Node) -> None:
        """Has to be called for the nodes of a graph in their order."""
        if node not in self._known:
            self._known[node] = self._evaluate(node)

    def _evaluate(self, node: Node) -> Any:
        if isinstance(fake(node), (int, torch.SymInt)):
            size = size_of(fake(node))
            return size if isinstance(size, int) else None
        if not results(node) or not all(map(_is_small, results(node))):
            return None
        if any(self._known.get(x) is None for x in node.all_input_nodes):
            return None
        if node.op == "get_attr":
            # Frozen parameters are no part of the cache's key, so no kernel may hold their values.
            is_literal = node.target.startswith("_tensor_constant")
            value = operator.attrgetter(node.target)(node.graph.owning_module)
            return value if is_literal and type(value) is torch.Tensor else None
        name = name_of(node)
        if not name or "empty" in name or "inductor" in name or is_random(node) or mutates(node):
            return None
        args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
        try:
            return node.target(*args, **kwargs)
        except (RuntimeError, IndexError):
            # The error is left for the graph to raise when it runs.
            return None
