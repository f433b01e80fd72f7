"""Has the backward graph compute a region's intermediates again, in place of saving them.

In lanes they cost less to compute than to write and read. This pass marks the joint graph, before
the partitioner cuts it in two.
"""

import math
from collections.abc import Collection

import torch
from torch._functorch.compile_utils import fx_graph_cse
from torch._inductor.virtualized import V
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from .costs import entries_of, seeds_of
from .factors import HIDES_FACTORS, ITERATIVE, is_row_major
from .nodes import base_of, fake, is_tensor, is_view, mutates, name_of, readers_of, results, shape
from .regions import MOST_CODE, Region, regions_of
from .spans import ratio, size_of
from .trace import Total


def _ancestors(nodes: list[Node], through: Collection[Node] | None = None) -> set[Node]:
    found, stack = set(), list(nodes)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            if through is None or node in through:
                stack += node.all_input_nodes
    return found


def _mark(node: Node, policy: CheckpointPolicy) -> None:
    node.meta["recompute"], node.meta["ac_graph_id"] = policy, 0


def _copy_has_its_strides(node: Node) -> bool:
    with V.fake_mode:
        copy = fake(node).clone()
    return list(map(size_of, copy.stride())) == list(map(size_of, fake(node).stride()))


def _save_a_copy(graph: Graph, node: Node, users: set[Node]) -> None:
    with graph.inserting_after(node):
        copy = graph.call_function(torch.ops.aten.clone.default, (node,))
    with V.fake_mode:
        copy.meta["val"] = fake(node).clone()
    node.replace_all_uses_with(copy, lambda user: user in users)
    _mark(copy, CheckpointPolicy.MUST_SAVE)


class _Choice:
    """What the backward graph computes again of one region, and from which tensors."""

    def __init__(self, region: Region, forward: set[Node], kept_ops: Collection[str]) -> None:
        self.trace, self.forward = region.trace, forward
        able = {node for node in region.nodes if self._is_cheap(node, kept_ops)}
        self.wanted = [x for x in region.nodes if is_tensor(x) and self.is_saved(x)]
        self.again = _ancestors(self.wanted, able) & able
        # A difference of two inputs is cheaper to save than they are.
        for node in region.nodes:
            if node in self.again and is_tensor(node) and not is_view(node):
                before = self.cost()
                self.again.remove(node)
                if self.cost() > before:
                    self.again.add(node)

    def _is_cheap(self, node: Node, kept_ops: Collection[str]) -> bool:
        op = node.args[0] if name_of(node) == "getitem" else node
        value = self.trace.values[op]
        parts = value if isinstance(value, list) else [value]
        return name_of(op) not in kept_ops and not any(isinstance(x, Total) for x in parts)

    def is_saved(self, node: Node) -> bool:
        """Whether eager would keep it for the backward pass."""
        return any(x not in self.forward and x.op != "output" for x in readers_of(node))

    def needed(self) -> set[Node]:
        return _ancestors(self.wanted, self.again)

    def sources(self) -> list[Node]:
        sources = self.needed() - self.again
        return [x for x in sources if is_tensor(x) and self.trace.constants(x) is None]

    def unsaved(self) -> list[Node]:
        """The sources that eager would not keep."""
        return [x for x in self.sources() if not self.is_saved(base_of(x))]

    def cost(self) -> float:
        """The entries of an item that are written only so that they can be saved."""
        added = {*self.unsaved(), *(x for x in self.sources() if x in self.trace.values)}
        # A copy with other strides would change which of A and its transpose an op factors.
        if any(x not in self.trace.values and not _copy_has_its_strides(x) for x in added):
            return math.inf
        return sum(ratio(math.prod(shape(x)), self.trace.count) or 0 for x in added)


def _mark_region(graph: Graph, region: Region, forward: set[Node], outputs: set[Node]) -> None:
    choice = _Choice(region, forward, ITERATIVE)
    # Inductor may change the strides of what it saves, and these ops would then factor the
    # transpose of what their gradients expect.
    feed = _ancestors([x for x in choice.again if name_of(x) in HIDES_FACTORS], choice.again)
    for source in feed.intersection(choice.sources()):
        if not (is_row_major(source) and (source.op == "placeholder" or source in region.nodes)):
            choice = _Choice(region, forward, ITERATIVE | HIDES_FACTORS.keys())
            break
    if choice.cost() >= sum(entries_of(region.trace, x) for x in choice.wanted if not is_view(x)):
        return
    unsaved = set(choice.unsaved())
    for node in choice.again & choice.needed():
        _mark(node, CheckpointPolicy.MUST_RECOMPUTE)
    for node in [x for x in graph.nodes if x in unsaved]:
        # The user may write to an input or an output before the backward pass, if eager lets them.
        if base_of(node).op == "placeholder" or base_of(node) in outputs:
            _save_a_copy(graph, node, choice.again)
        else:
            _mark(base_of(node), CheckpointPolicy.MUST_SAVE)


def mark_recomputed(module: GraphModule, forward_outputs: int, forced: bool) -> None:
    # The user's own checkpoints are left alone.
    nodes = module.graph.nodes
    if any("recompute" in node.meta or mutates(node) for node in nodes) or not seeds_of(
        nodes, forced
    ):
        return
    # The partitioner does this too, and would then merge nodes that are marked differently.
    if torch._functorch.config.cse:
        module.graph = fx_graph_cse(module.graph)
    graph = module.graph
    (output,) = graph.find_nodes(op="output")
    outputs = [x for x in tree_leaves(output.args)[:forward_outputs] if isinstance(x, Node)]
    forward = _ancestors(outputs)
    for region in list(regions_of(graph, [x for x in graph.nodes if x in forward], forced)):
        # A constant that is saved would be no constant in the backward graph.
        taken = [x for node in region.nodes for x in node.all_input_nodes]
        for node in _ancestors([x for x in taken if region.trace.constants(x) is not None]):
            if node.op == "call_function" and results(node) and region.trace.constants.knows(node):
                _mark(node, CheckpointPolicy.MUST_RECOMPUTE)
        # The backward region would otherwise be split, and write more than it saves.
        if region.trace.program.code < MOST_CODE / 2:
            _mark_region(graph, region, forward, set(map(base_of, outputs)))
