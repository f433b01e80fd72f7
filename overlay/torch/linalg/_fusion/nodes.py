"""Questions about the nodes of a graph, which every pass asks."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from .spans import Shape, shape_of

RESHAPES = {"view", "reshape", "_unsafe_view", "squeeze", "unsqueeze", "alias"}
VIEWS = RESHAPES | {"permute", "expand", "slice", "select", "diagonal", "unfold"}
VIEWS |= {"split", "split_with_sizes", "unbind"}
_NAMESPACES = ("aten", "prims", "batched_linalg", "aten_overlay")


def name_of(node: Node) -> str:
    """The name of a call to one of torch's ops or ours, without its overload. Else it is empty."""
    if node.target is operator.getitem:
        return "getitem"
    if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in _NAMESPACES:
        # This overload of view changes the dtype.
        return "" if node.target is torch.ops.aten.view.dtype else str(node.target._opname)
    return ""


def label_of(node: Node) -> str:
    """What the user is told that a node is."""
    name = name_of(node) or getattr(node.target, "__name__", str(node.target))
    return name.lstrip("_").removeprefix("linalg_")


def arguments(node: Node) -> dict[str, Any]:
    """All arguments of a call, by their names in its schema."""
    return {
        argument.name: node.args[place]
        if place < len(node.args)
        else node.kwargs.get(argument.name, argument.default_value)
        for place, argument in enumerate(node.target._schema.arguments)
    }


def fake(node: Node) -> Any:
    return node.meta.get("val")


def is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(fake(node), torch.Tensor)


def shape(node: Node) -> Shape:
    return shape_of(fake(node))


def results(node: Node) -> list[torch.Tensor]:
    value = fake(node)
    values = value if isinstance(value, (list, tuple)) else [value]
    return [x for x in values if isinstance(x, torch.Tensor)]


def is_view(node: Node) -> bool:
    name = name_of(node)
    return is_view(node.args[0]) if name == "getitem" else name in VIEWS


def base_of(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """The users of a node and of its views, but for those views."""
    for user in node.users:
        if is_view(user):
            yield from readers_of(user)
        else:
            yield user


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def error_check(node: Node) -> tuple[Any, ...] | None:
    """The arguments of a node that raises the error which an info stands for."""
    check = torch.ops.aten._linalg_check_errors.default
    if node.target is torch.ops.higher_order.with_effects and node.args[1] is check:
        return tuple(node.args[2:])
    return tuple(node.args) if node.target is check else None
