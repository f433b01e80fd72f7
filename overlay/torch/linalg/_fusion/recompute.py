"""Has the backward graph compute a region's intermediates again, in place of saving them.

In lanes they cost less to compute than to write and read. This pass marks the joint graph, before
the partitioner cuts it in two.
"""

import math

import torch
from torch._inductor.virtualized import V
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from .costs import entries_of
from .factors import HIDES_FACTORS, ITERATIVE, is_row_major
from .nodes import base_of, fake, is_tensor, is_view, mutates, name_of, readers_of, shape
from .regions import MOST_CODE, Region, regions_of
from .spans import ratio
from .trace import Total


def _ancestors(nodes: list[Node]) -> set[Node]:
    found, stack = set(), list(nodes)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += node.all_input_nodes
    return found


def _mark(node: Node, policy: CheckpointPolicy) -> None:
    node.meta["recompute"], node.meta["ac_graph_id"] = policy, 0


def _save_a_copy(graph: Graph, node: Node, region: Region) -> None:
    with graph.inserting_after(node):
        copy = graph.call_function(torch.ops.aten.clone.default, (node,))
    with V.fake_mode:
        copy.meta["val"] = fake(node).clone()
    node.replace_all_uses_with(copy, lambda user: user in region.nodes)
    _mark(copy, CheckpointPolicy.MUST_SAVE)


def _mark_region(graph: Graph, region: Region, forward: set[Node], results: set[Node]) -> None:
    trace = region.trace

    def is_saved(node: Node) -> bool:
        """Whether eager would keep it for the backward pass."""
        return any(x not in forward and x.op != "output" for x in readers_of(node))

    sources = {x for node in region.nodes for x in node.all_input_nodes if x not in region.nodes}
    sources = {x for x in sources if is_tensor(x) and trace.constants(x) is None}
    # Inductor may change the strides of what it saves, and these ops would then factor the
    # transpose of what their gradients expect.
    is_steady = all(x.op == "placeholder" and is_row_major(x) for x in sources)
    kept = ITERATIVE | (set() if is_steady else HIDES_FACTORS.keys())
    again = [
        node
        for node, value in trace.values.items()
        if name_of(node.args[0] if name_of(node) == "getitem" else node) not in kept
        and not isinstance(value, Total)
        and node not in trace.borrowed
    ]
    wanted = [x for x in again if is_tensor(x) and not is_view(x) and is_saved(x)]
    needed, stack = set(), list(wanted)
    while stack:
        if (node := stack.pop()) not in needed:
            needed.add(node)
            stack += node.all_input_nodes if node in again or node in trace.borrowed else ()
    added = [x for x in graph.nodes if x in sources & needed and not is_saved(base_of(x))]
    cost = sum(ratio(math.prod(shape(x)), trace.count) or 0 for x in added)
    if cost >= sum(entries_of(trace, x) for x in wanted):
        return
    for node in again:
        if node in needed:
            _mark(node, CheckpointPolicy.MUST_RECOMPUTE)
    for node in added:
        # The user may write to an input or an output before the backward pass, if eager lets them.
        if base_of(node).op == "placeholder" or base_of(node) in results:
            _save_a_copy(graph, node, region)
        else:
            _mark(base_of(node), CheckpointPolicy.MUST_SAVE)


def mark_recomputed(graph: Graph, forward_outputs: int, forced: bool) -> None:
    # The user's own checkpoints are left alone.
    if any("recompute" in node.meta or mutates(node) for node in graph.nodes):
        return
    (output,) = graph.find_nodes(op="output")
    outputs = torch.utils._pytree.tree_leaves(output.args)[:forward_outputs]
    results = [x for x in outputs if isinstance(x, Node)]
    forward = _ancestors(results)
    for region in list(regions_of(graph, [x for x in graph.nodes if x in forward], forced)):
        # The backward region would otherwise be split, and write more than it saves.
        if region.trace.program.code < MOST_CODE / 2:
            _mark_region(graph, region, forward, set(map(base_of, results)))
