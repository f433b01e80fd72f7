"""Says where a region may start, and whether one is faster than the ops that it replaces."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .factors import FACTORIZATIONS, LONGEST_SIDE, SOLVES
from .nodes import base_of, fake, is_tensor, name_of, readers_of, results, shape
from .spans import Shape, Size, hint_of, ratio, shape_of, size_of
from .trace import Trace

# A smaller batch leaves too many lanes empty.
FEWEST_ITEMS = 32
# Products with a shared matrix, stacks and sums also make up the last layers of networks, and
# Inductor does fairly well on them. They start a region only in a large batch of tiny items.
FEWEST_PLAIN_ITEMS, MOST_PLAIN_ENTRIES = 1000, 64
MOST_MULTIPLICATIONS, NARROWEST_DENSE = 12**3, 8
# In a network, a batched product with two sides this long is taken for attention.
NARROWEST_HEAD = 7
BATCHED_PRODUCTS = {"bmm", "baddbmm"}
SHARED_PRODUCTS = {"mm", "addmm"}
PLAIN = SHARED_PRODUCTS | {"cat", "sum", "mean", "index"}
PRODUCTS = BATCHED_PRODUCTS | SHARED_PRODUCTS
REARRANGING = {"cat", "sum", "mean", "index", "index_put", "amax", "amin", "var", "cumsum"}
LAYERS = ("convolution", "attention", "embedding", "rnn")

# Nanoseconds, on a Zen 5 core. The first three are for a vector of entries that is transposed, for
# an entry of a product in tiles, and for a byte in a plain loop.
TRANSPOSE, TILE, STREAM = 1.0, 0.045, 0.0075
# These are for a group in lanes, for an item in a loop of its own, and for a number in libm, less
# what a vector routine would take.
GROUP, SHORT_LOOP, SCALAR_FUNCTION = 20, 1.0, 3.0
REGION_CALL, OP_CALL = 6000, 2500
MARGIN = 1.1
VECTOR_BYTES = {"AVX512": 64, "AVX2": 32}
# FusedFunctions.h computes these one lane at a time, and all others too in narrow vectors.
BY_LANE = {"acosh", "asinh", "cosh", "sinh"}


class Seed(NamedTuple):
    node: Node
    count: Size
    dtype: torch.dtype

    @property
    def is_plain(self) -> bool:
        return name_of(self.node) in PLAIN


def _at_least(count: Size, fewest: int) -> bool:
    """A dynamic batch counts as large, unless data decides its size."""
    if isinstance(count, int):
        return count >= fewest
    return all(symbol.name.startswith("s") for symbol in count.free_symbols)


def _are_short(sides: Shape, longest: int = LONGEST_SIDE) -> bool:
    return all(isinstance(side, int) and 0 < side <= longest for side in sides)


def _sides_of_product(node: Node) -> tuple[Any, ...]:
    A, B = [fake(x) for x in node.args if is_tensor(x)][-2:]
    return (*A.shape[-2:], B.shape[-1])


def is_layer(node: Node) -> bool:
    """Whether an op marks its graph as a neural network."""
    if name_of(node) in PRODUCTS:
        return sum(not _are_short((hint_of(side),)) for side in _sides_of_product(node)) > 1
    return any(kind in str(node.target) for kind in LAYERS) and node.op == "call_function"


def _is_dense(node: Node) -> bool:
    """Whether it is a product with a shared matrix, and wide enough for BLAS to do well."""
    sides = map(hint_of, _sides_of_product(node)) if name_of(node) in SHARED_PRODUCTS else [0]
    return all(side is None or side >= NARROWEST_DENSE for side in sides)


def _plain_batch(sizes: Shape, fewest: int) -> Size:
    """What is left of a shape without the last dimensions, as many as make a tiny item."""
    for end in range(1, len(sizes)):
        item, count = sizes[end:], math.prod(sizes[:end])
        if _are_short(item) and math.prod(item) <= MOST_PLAIN_ENTRIES and _at_least(count, fewest):
            return count
    return 0


def _batches(node: Node, in_network: bool, fewest_plain: int | None) -> Iterator[Size]:
    name = name_of(node)
    tensors = [x for x in node.all_input_nodes if is_tensor(x)]
    if name in FACTORIZATIONS:
        shapes = [*map(shape_of, results(node)), *map(shape, tensors)]
        sizes = max(shapes, key=lambda sizes: (len(sizes), sum(size != 1 for size in sizes[:-2])))
        if _are_short(sizes[-2:]):
            yield math.prod(sizes[:-2])
        elif name in SOLVES:
            # The right-hand sides of a shared matrix are a batch too.
            yield from (side for side in sizes[-2:] if not _are_short((side,)))
    elif name in BATCHED_PRODUCTS and shape(node)[0] != 1:
        sides = tuple(map(size_of, _sides_of_product(node)))
        is_small = _are_short(sides, 2 * LONGEST_SIDE) and math.prod(sides) <= MOST_MULTIPLICATIONS
        if is_small and not (in_network and sorted(sides)[1] >= NARROWEST_HEAD):
            yield shape(node)[0]
    elif fewest_plain and name in PLAIN | BATCHED_PRODUCTS:
        # A product has had the batch folded into its rows.
        is_product = name in PRODUCTS
        for x in [*(map(base_of, tensors) if is_product else ()), *tensors, node]:
            if is_tensor(x) and (count := _plain_batch(shape(x), fewest_plain)):
                yield count
                break


def seeds_of(nodes: Collection[Node], forced: bool) -> list[Seed]:
    """Those with the smallest batch come first, since its items can hold those of a larger."""
    in_network = not forced and any(map(is_layer, nodes))
    takes_plain = forced or not (in_network or any(map(_is_dense, nodes)))
    fewest, fewest_plain = (LONGEST_SIDE + 1,) * 2 if forced else (FEWEST_ITEMS, FEWEST_PLAIN_ITEMS)
    seeds = [
        Seed(node, count, result.dtype)
        for node in nodes
        for result in results(node)[:1]
        if result.device.type == "cpu" and result.dtype in (torch.float32, torch.float64)
        for count in _batches(node, in_network, fewest_plain if takes_plain else None)
        if _at_least(count, fewest)
    ]

    def rank(seed: Seed) -> tuple[bool, int, int]:
        symbols = getattr(seed.count, "free_symbols", ())
        factor = seed.count.as_content_primitive()[0] if symbols else seed.count
        return seed.is_plain, len(symbols), int(factor)

    return sorted(seeds, key=rank)


def entries_of(trace: Trace, node: Node) -> int:
    """How many entries of memory a tensor, or the results of an op, take for each item."""
    sizes = (math.prod(shape_of(x)) for x in results(base_of(node)))
    stored = sum(ratio(size, trace.count) or 0 for size in sizes)
    return (
        min(stored, ratio(math.prod(shape(node)), trace.count) or 0) if is_tensor(node) else stored
    )


def _is_shared_solve(trace: Trace, node: Node) -> bool:
    return name_of(node) == "_linalg_solve_ex" and not entries_of(trace, node.args[0])


def _unfused_time(trace: Trace, node: Node, lanes: int, is_output: bool) -> float:
    name, written = name_of(node), entries_of(trace, node)
    read = sum(entries_of(trace, x) for x in node.all_input_nodes)
    if name in FACTORIZATIONS:
        # To fold the systems of a shared matrix into one takes a copy in, and a copy out.
        return (read + written) * TRANSPOSE / lanes * (3 if _is_shared_solve(trace, node) else 1)
    if name in PRODUCTS:
        return (read + written) * TILE + SHORT_LOOP
    streamed = STREAM * trace.dtype.itemsize
    if name in REARRANGING:
        return (read + written) * streamed + SHORT_LOOP
    # Inductor joins other ops into one loop, which ends where an opaque call needs the result.
    is_stored = is_output or any(name_of(x) in FACTORIZATIONS | PRODUCTS for x in readers_of(node))
    return (read + written) * streamed * is_stored


def pays(trace: Trace, ops: Collection[Node], outputs: Collection[Node]) -> bool:
    """Compares the times of moving entries, since the arithmetic is much the same either way."""
    calls = [x for x in ops if name_of(x) in FACTORIZATIONS | PRODUCTS | PLAIN]
    if len(ops) < 2 or (len(calls) < 3 and all(name_of(x) in PLAIN for x in calls)):
        return False
    width = VECTOR_BYTES.get(torch.backends.cpu.get_cpu_capability(), 16)
    lanes = width // trace.dtype.itemsize
    moved = sum(terms.numel() for input, terms in trace.inputs.items() if input.span)
    moved += sum(
        part.terms.numel() for x in outputs if not isinstance(part := trace.values[x], list)
    )
    # Each group factors a shared matrix again.
    moved += sum(shape(x.args[0])[-1] ** 3 // 4 for x in calls if _is_shared_solve(trace, x))
    functions = [term.detail for term in trace.program.terms if term.op == "function"]
    by_lane = sum(width == 16 or name in BY_LANE for name in functions)
    fused = (moved * TRANSPOSE + GROUP) / lanes + by_lane * SCALAR_FUNCTION
    unfused = sum(_unfused_time(trace, node, lanes, node in outputs) for node in ops)
    if isinstance(trace.count, int):
        fused += REGION_CALL / trace.count
        unfused += (len(calls) + 1) * OP_CALL / trace.count
    return MARGIN * fused < unfused
