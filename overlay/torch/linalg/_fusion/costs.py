"""Says where a region may start, and whether one is faster than the ops that it replaces."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import torch
from torch.fx import Node

from .factors import FACTORIZATIONS, LONGEST_SIDE
from .nodes import base_of, is_tensor, name_of, results, shape
from .spans import Shape, Size, shape_of
from .trace import Batched, Trace

# A smaller batch leaves too many lanes empty.
FEWEST_ITEMS = 32
# Products with a shared matrix, stacks and sums also make up the last layers of networks, and
# Inductor does fairly well on them. They start a region only in a large batch of tiny items.
FEWEST_PLAIN_ITEMS, MOST_PLAIN_ENTRIES = 1000, 64
MOST_MULTIPLICATIONS = 12**3
BATCHED_PRODUCTS = {"bmm", "baddbmm"}
SHARED_PRODUCTS = {"mm", "addmm"}
PLAIN = SHARED_PRODUCTS | {"cat", "sum", "mean", "index"}
LAYERS = ("convolution", "attention", "embedding", "rnn")


class Seed(NamedTuple):
    node: Node
    count: Size
    dtype: torch.dtype


def _at_least(count: Size, fewest: int) -> bool:
    """A dynamic batch counts as large, unless data decides its size."""
    if isinstance(count, int):
        return count >= fewest
    return all(symbol.name.startswith("s") for symbol in count.free_symbols)


def _are_short(sides: Shape, longest: int = LONGEST_SIDE) -> bool:
    return all(isinstance(side, int) and 0 < side <= longest for side in sides)


def _sides_of_product(node: Node) -> Shape:
    A, B = [x for x in node.args if is_tensor(x)][-2:]
    return (*shape(A)[-2:], shape(B)[-1])


def _is_layer(node: Node) -> bool:
    name = name_of(node)
    if name in SHARED_PRODUCTS | BATCHED_PRODUCTS:
        return sum(not _are_short([side]) for side in _sides_of_product(node)) > 1
    return any(kind in str(node.target) for kind in LAYERS) and node.op == "call_function"


def _plain_batch(sizes: Shape, fewest: int) -> Size:
    """What is left of a shape without the last dimensions, as many as make a tiny item."""
    for end in range(1, len(sizes)):
        item, count = sizes[end:], math.prod(sizes[:end])
        if _are_short(item) and math.prod(item) <= MOST_PLAIN_ENTRIES and _at_least(count, fewest):
            return count
    return 0


def _batches(node: Node, takes_plain: bool, fewest_plain: int) -> Iterator[Size]:
    name = name_of(node)
    tensors = [x for x in node.all_input_nodes if is_tensor(x)]
    if name in FACTORIZATIONS:
        shapes = [*map(shape, tensors), *map(shape_of, results(node))]
        sizes = max(shapes, key=lambda sizes: (len(sizes), sum(size != 1 for size in sizes[:-2])))
        if _are_short(sizes[-2:]):
            yield math.prod(sizes[:-2])
    elif name in BATCHED_PRODUCTS and shape(node)[0] != 1:
        sides = _sides_of_product(node)
        if _are_short(sides, 2 * LONGEST_SIDE) and math.prod(sides) <= MOST_MULTIPLICATIONS:
            yield shape(node)[0]
    elif takes_plain and name in PLAIN | BATCHED_PRODUCTS:
        # A product has had the batch folded into its rows.
        is_product = name in SHARED_PRODUCTS | BATCHED_PRODUCTS
        for x in [*(map(base_of, tensors) if is_product else ()), *tensors, node]:
            if is_tensor(x) and (count := _plain_batch(shape(x), fewest_plain)):
                yield count
                break


def seeds_of(nodes: Collection[Node], forced: bool) -> list[Seed]:
    """Those with the smallest batch come first, since its items can hold those of a larger."""
    takes_plain = forced or not any(map(_is_layer, nodes))
    fewest, fewest_plain = (LONGEST_SIDE + 1,) * 2 if forced else (FEWEST_ITEMS, FEWEST_PLAIN_ITEMS)
    seeds = [
        Seed(node, count, result.dtype)
        for node in nodes
        for result in results(node)[:1]
        if result.device.type == "cpu" and result.dtype in (torch.float32, torch.float64)
        for count in _batches(node, takes_plain, fewest_plain)
        if _at_least(count, fewest)
    ]

    def rank(seed: Seed) -> tuple[bool, int, int]:
        symbols = getattr(seed.count, "free_symbols", ())
        factor = seed.count.as_content_primitive()[0] if symbols else seed.count
        return name_of(seed.node) in PLAIN, len(symbols), int(factor)

    return sorted(seeds, key=rank)


def entries_of(trace: Trace, node: Node) -> int:
    """How many entries of memory a node takes for each item."""
    value = trace.values.get(node)
    parts = value if isinstance(value, list) else [value]
    return sum(part.terms.unique().numel() for part in parts if isinstance(part, Batched))


def pays(trace: Trace, ops: Collection[Node], outputs: Collection[Node]) -> bool:
    """Compares the entries that pass through memory. Either way the arithmetic is much the same."""
    fused = sum(terms.numel() for input, terms in trace.inputs.items() if input.span)
    fused += sum(entries_of(trace, node) for node in outputs)
    # Inductor joins elementwise ops with their neighbours. Other ops write what they make, and
    # read it again.
    passes = [x for x in ops if name_of(x) in FACTORIZATIONS | BATCHED_PRODUCTS | PLAIN]
    is_plain = all(name_of(node) in PLAIN for node in passes)
    return len(passes) >= (3 if is_plain else 1) and len(ops) > 1 and fused > 0
