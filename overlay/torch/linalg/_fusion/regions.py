"""Finds the regions of a graph. A region grows from a seed, which tells the size of the batch."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from . import choices, gradients, pointwise, views  # noqa: F401 (They register their rules.)
from .constants import Constants
from .costs import Seed, entries_of, pays, seeds_of
from .nodes import (
    base_of,
    error_check,
    fake,
    is_random,
    is_view,
    label_of,
    mutates,
    name_of,
    readers_of,
    results,
)
from .spans import Unsupported, item_shape, ratio, shape_of
from .trace import LARGEST_INTEGER, RULES, Batched, Total, Trace, Value, listed

# A region ends once it has this much code, which takes about 3 seconds to compile.
MOST_CODE = 7000
# A product is straight code up to the first of these numbers of multiplications. In a region that
# would be too long, the second holds.
LONGEST_PRODUCTS = (400, 60)
MOST_MATRICES = 3
INTEGERS = (torch.int8, torch.int32, torch.int64)


@dataclass
class Region:
    trace: Trace
    # Why each op that borders on the region is not in it.
    refusals: dict[Node, str] = field(default_factory=dict)
    # How many entries are known to be stored.
    stores: int = 0

    @property
    def is_full(self) -> bool:
        return self.trace.program.code + self.stores > MOST_CODE

    @property
    def nodes(self) -> Collection[Node]:
        return self.trace.values.keys()

    @property
    def ops(self) -> list[Node]:
        """Those that do more than name entries."""
        return [node for node in self.nodes if not is_view(node) and name_of(node) != "getitem"]

    def exposed(self) -> dict[Node, list[Node]]:
        """The results, each with those among itself and its views that are used outside.

        A view is never a result. It stays in the graph, and so aliases what it did.
        """
        found: dict[Node, list[Node]] = {}
        for node in self.nodes:
            if node not in self.trace.borrowed and any(x not in self.nodes for x in node.users):
                found.setdefault(base_of(node), []).append(node)
        return found

    def ending(self) -> str:
        for node, reason in self.refusals.items():
            return f"is ended by {label_of(node)}, since {reason}"
        return "runs to the end of the graph"


def _checked(value: Value, node: Node, trace: Trace) -> Value:
    """Broadcasts what a rule gave to the shapes of the node's results."""
    if isinstance(value, Total):
        if value.divisor is not None and fake(node).dtype != trace.dtype:
            raise Unsupported(f"it gives {fake(node).dtype}")
        return value

    def check(part: Batched | Total | None, result: torch.Tensor) -> Batched | Total | None:
        if not isinstance(part, Batched):
            return part
        if result.dtype in INTEGERS:
            largest = min(torch.iinfo(result.dtype).max, LARGEST_INTEGER)
            if any(trace.program.bound(x) > largest for x in listed(part.terms)):
                raise Unsupported("its integers may be large")
        elif result.dtype not in (trace.dtype, torch.bool):
            raise Unsupported(f"it gives {result.dtype}")
        if part.span.sizes_in(shape_of(result)) != part.span.sizes:
            raise Unsupported("one of its results has another batch")
        return Batched(part.terms.expand(item_shape(shape_of(result), part.span)), part.span)

    if isinstance(value, list):
        return [check(part, result) for part, result in zip(value, fake(node), strict=True)]
    return check(value, fake(node)) or value


def _is_batched(node: Node, seed: Seed) -> bool:
    return any(ratio(math.prod(shape_of(x)), seed.count) for x in results(node))


def _reach(seed: Seed, free: Collection[Node], constants: Constants) -> set[Node]:
    """The ops that have a rule, and that are linked to the seed by tensors that hold the batch."""
    found, seen, stack = set(), {seed.node}, [seed.node]
    while stack:
        node = stack.pop()
        neighbours = list(node.users) if _is_batched(node, seed) else []
        if node in free and name_of(node) in RULES:
            found.add(node)
            neighbours += [x for x in node.all_input_nodes if _is_batched(x, seed)]
        for x in neighbours:
            joins = x in free and name_of(x) in RULES
            if x not in seen and constants(x) is None and (joins or node in found):
                seen.add(x)
                stack.append(x)
    return found


def _keeps_its_place(node: Node) -> bool:
    """Whether the order of this op among others may show."""
    is_foreign = node.op == "call_function" and not name_of(node) and not error_check(node)
    return is_random(node) or (is_foreign and bool(results(node)))


def _add(region: Region, node: Node, reach: set[Node]) -> None:
    trace = region.trace
    if node not in reach:
        is_known = name_of(node) in RULES or name_of(node) == "fused"
        raise Unsupported("it has another batch" if is_known else "the compiler has no rule for it")
    if region.is_full and name_of(node) != "getitem":
        raise Unsupported("the region is as long as one may be")
    if any("as_strided" in name_of(x) for x in readers_of(node)):
        raise Unsupported("as_strided reads its memory")
    if any(x.device.type != "cpu" for x in results(node)):
        raise Unsupported("it is not on the CPU")
    try:
        trace.values[node] = _checked(RULES[name_of(node)](trace, node), node, trace)
    except Unsupported:
        trace.doubts.pop(node, None)
        raise
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        # A rule is found by its op's name, and releases keep adding overloads.
        trace.doubts.pop(node, None)
        raise Unsupported("its rule does not cover these arguments") from error
    if is_view(node) and base_of(node) not in trace.values:
        trace.borrowed.add(node)
    if not is_view(node) and not all(x in reach for x in readers_of(node)):
        region.stores += entries_of(trace, node)


def _grow(graph: Graph, reach: set[Node], trace: Trace) -> Region:
    region = Region(trace)
    # These need a result of the region, and so have to run after it.
    later: set[Node] = set()
    for node in graph.nodes:
        sources = node.all_input_nodes
        inside = [x for x in sources if x in trace.values and x not in trace.borrowed]
        waits = any(x in later for x in sources)
        if mutates(node) or ((inside or waits) and _keeps_its_place(node)):
            if inside:
                region.refusals[node] = "the compiler has no rule for it"
            break
        if waits or any(isinstance(trace.values[x], Total) for x in inside):
            later.add(node)
            if not waits and node in reach and not is_view(node):
                region.refusals[node] = "it needs a sum over the whole batch"
            continue
        try:
            _add(region, node, reach)
        except Unsupported as refusal:
            if inside:
                later.add(node)
                if node.op != "output" and not error_check(node):
                    region.refusals[node] = str(refusal)
    return region


def _largest(
    graph: Graph, seed: Seed, reach: set[Node], seeds: list[Seed], constants: Constants
) -> Region:
    def grown(longest_product: int) -> Region:
        return _grow(graph, reach, Trace(seed.count, seed.dtype, constants, longest_product))

    region = grown(LONGEST_PRODUCTS[0])
    if not region.is_full:
        return region
    # Items that hold many matrices each are left to the batch of those matrices.
    for other in seeds:
        if (
            other.node in reach
            and (ratio(other.count, seed.count) or 0) > MOST_MATRICES
            and not other.is_plain
        ):
            reach = {x for x in reach if not _is_batched(x, other)}
    return grown(LONGEST_PRODUCTS[1])


def regions_of(graph: Graph, nodes: Collection[Node], forced: bool) -> Iterator[Region]:
    """The regions among these nodes that pay, or all if forced. Each may be replaced at once."""
    seeds = seeds_of(nodes, forced)
    if not seeds:
        return
    constants, free = Constants(), set(nodes)
    for node in graph.nodes:
        constants.visit(node)
    # A region that does not pay is not tried again with the same batch.
    refused: dict[object, set[Node]] = {}
    for seed in seeds:
        tried = refused.setdefault((seed.count, seed.dtype), set())
        while seed.node in free and seed.node not in tried:
            region = _largest(graph, seed, _reach(seed, free - tried, constants), seeds, constants)
            taken = set(region.nodes) - region.trace.borrowed
            if region.exposed() and (forced or pays(region.trace, region.ops, region.exposed())):
                free -= taken
                yield region
            else:
                tried |= taken or {seed.node}
