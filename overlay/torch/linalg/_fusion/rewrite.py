"""Turns a region into a recipe, and puts one call in the place of its nodes."""

import hashlib
import operator
from collections import Counter
from typing import Any
from unittest import mock

import sympy
import torch
from torch._inductor.lowering import fallback_handler, register_lowering
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.virtualized import V
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from . import runtime
from .emit import emit
from .factors import HIDES_FACTORS, is_row_major
from .nodes import error_check, fake, is_tensor, label_of, name_of, shape
from .program import FALSE, ZERO
from .recipe import Operand, Output, Recipe
from .regions import Region
from .spans import Shape, Size, Span, Unsupported, hint_of, size_of
from .trace import SWEEPS, Batched, Total, listed

aten = torch.ops.aten
FUSED = torch.ops.batched_linalg.fused.default


@register_lowering(FUSED, type_promotion_kind=None)
def _lower(*args: Any) -> Any:
    # Inductor finds the shapes by a call in which the graph's constants are real tensors.
    with mock.patch.object(V.fake_mode, "allow_non_fake_inputs", True):
        return fallback_handler(FUSED)(*args)


def _sources(region: Region) -> list[Node]:
    """The tensors and sizes that the region takes from the graph."""
    found = [x for node in region.nodes for x in node.all_input_nodes if x not in region.nodes]
    found += [input.source for input in region.trace.inputs if isinstance(input.source, Node)]
    return list(dict.fromkeys(found))


def _unfused(region: Region, parameters: list[Node], outputs: list[Node]) -> str:
    graph = Graph()
    copies = {node: graph.placeholder(f"given_{k}") for k, node in enumerate(parameters)}

    def copy(node: Node) -> Node:
        constant = region.trace.constants(node)
        if node not in copies and constant is not None and name_of(node) != "full":
            options = {"dtype": constant.dtype, "device": "cpu"}
            entries = graph.call_function(torch.tensor, (constant.flatten().tolist(),), options)
            copies[node] = graph.call_function(aten.view.default, (entries, list(constant.shape)))
        elif node not in copies:
            args, kwargs = map_arg((node.args, node.kwargs), copy)
            if name_of(node) in HIDES_FACTORS:
                # The gradient was traced for the factors that these strides give.
                A, turn = args[0], [(aten.transpose.int, -2, -1)] * (not is_row_major(node.args[0]))
                for op, *rest in [*turn, (aten.contiguous.default,), *turn]:
                    A = graph.call_function(op, (A, *rest))
                args = (A, *args[1:])
            copies[node] = graph.call_function(node.target, args, kwargs)
        return copies[node]

    for node in region.nodes:
        copy(node)
        # An op that raises may not hide the error of one before it.
        for user in node.users:
            if check := error_check(user):
                graph.call_function(
                    aten._linalg_check_errors.default, map_arg(check, copy), user.kwargs
                )
    graph.output([copies[node] for node in outputs])
    return str(graph.python_code("self").src)


def _text(size: Size) -> int | str:
    if not isinstance(size, int) and any(
        type(call).__name__ != "FloorDiv"
        for call in size.atoms(sympy.Function, sympy.Max, sympy.Min)
    ):
        raise Unsupported("a size is no plain expression")
    return size if isinstance(size, int) else str(size)


def _size_node(graph: Graph, symbol: Any, before: Node) -> Node:
    """A node that has the value of a symbol."""
    inputs = graph.find_nodes(op="placeholder")
    for node in inputs:
        if isinstance(fake(node), torch.SymInt) and size_of(fake(node)) == symbol:
            return node
    for node in inputs:
        if is_tensor(node) and symbol in shape(node):
            dim = shape(node).index(symbol)
            with graph.inserting_before(before):
                size = graph.call_function(aten.sym_size.int, (node, dim))
            size.meta["val"] = fake(node).shape[dim]
            return size
    raise Unsupported("a size is not among the inputs of the graph")


def _operand(
    tensor: int, sizes: Shape, terms: torch.Tensor, span: Span | None, slots: list[int]
) -> Operand:
    dims = [dim + len(sizes) for dim in span.dims] if span else []
    minor = span.minor if span else 1
    return Operand(tensor, list(map(_text, sizes)), list(terms.shape), dims, minor, slots)


def _order(tensor: torch.Tensor) -> list[int]:
    def stride(dim: int) -> tuple[int, bool, int]:
        return hint_of(tensor.stride(dim)), size_of(tensor.shape[dim]) != 1, -dim

    return sorted(range(tensor.dim()), key=stride)


def _stored(region: Region, node: Node, used: list[Node]) -> Batched | Total:
    """A result, with zeros in the entries that none of its views shows."""
    parts = [region.trace.values[x] for x in used]
    shown = [x for part in parts for x in (part if isinstance(part, list) else [part]) if x]
    value = region.trace.values[node]
    if isinstance(value, list):
        raise Unsupported("a list of results is used outside")
    is_shown = torch.isin(value.terms, torch.cat([x.terms.flatten() for x in shown]))
    return value._replace(terms=torch.where(is_shown, value.terms, ZERO))


def _summary(region: Region) -> str:
    counts = Counter(map(label_of, region.ops))
    return ", ".join(f"{count} {name}" if count > 1 else name for name, count in counts.items())


def _recipe(region: Region, parameters: list[Node], exposed: dict[Node, list[Node]]) -> Recipe:
    trace, program = region.trace, region.trace.program
    stored = [_stored(region, node, used) for node, used in exposed.items()]
    doubt = program.flag(program.fold(program.either, [FALSE, *trace.doubts.values()]))
    roots = [x for value in stored for x in listed(value.terms)] + [doubt]
    kernel = emit(program, [terms.numel() for terms in trace.inputs.values()], roots)
    loads, places = [], [*parameters, SWEEPS]
    for k, (input, terms) in enumerate(trace.inputs.items()):
        slots = [
            kernel.starts[k] + e if (k, e) in kernel.read else -1 for e in range(terms.numel())
        ]
        if max(slots) >= 0:
            loads.append(
                _operand(places.index(input.source), input.shape, terms, input.span, slots)
            )
    outputs = []
    for k, (node, value) in enumerate(zip(exposed, stored, strict=True), len(places)):
        span, divisor = (value.span, None) if isinstance(value, Batched) else (None, value.divisor)
        slots = [kernel.slots[x] for x in listed(value.terms)]
        operand = _operand(k, shape(node), value.terms, span, slots)
        outputs.append(
            Output(operand, _name(fake(node).dtype), _order(fake(node)), divisor and _text(divisor))
        )
    return Recipe(
        kernel.body,
        _name(trace.dtype),
        kernel.slab_size,
        kernel.groups,
        kernel.work,
        _text(trace.count),
        [str(size_of(fake(node))) for node in parameters if not is_tensor(node)],
        loads,
        outputs,
        kernel.slots[doubt],
        any(input.source == SWEEPS for input in trace.inputs),
        _unfused(region, parameters, list(exposed)),
        _summary(region),
        region.ending(),
    )


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _parameters(graph: Graph, region: Region, last: Node) -> tuple[list[Node], list[Node]]:
    """The tensors that the call takes, and the sizes."""
    sources, loaded = _sources(region), {input.source for input in region.trace.inputs}
    # Constants are made again if the ops run one by one, and else not at all.
    made = [x for x in sources if x not in loaded and region.trace.constants(x) is not None]
    sources += [y for x in made if name_of(x) == "full" for y in x.all_input_nodes]
    sources = [x for x in dict.fromkeys(sources) if x not in made]
    tensors, sizes = [x for x in sources if is_tensor(x)], [x for x in sources if not is_tensor(x)]
    if not tensors or not all(isinstance(fake(x), (int, torch.SymInt)) for x in sizes):
        raise Unsupported("it takes no tensor, or something that is neither a tensor nor a size")
    shapes = [shape(x) for x in (*tensors, *region.nodes) if is_tensor(x)]
    symbols = {x for sizes in shapes for size in sizes for x in getattr(size, "free_symbols", ())}
    symbols -= {size_of(fake(x)) for x in sizes}
    return tensors, sizes + [_size_node(graph, x, last) for x in sorted(symbols, key=str)]


def _erase_unused(graph: Graph, region: Region) -> None:
    for node in reversed(graph.nodes):
        is_constant = node.op == "call_function" and region.trace.constants.knows(node)
        if not node.users and (node in region.nodes or is_constant):
            graph.erase_node(node)


def replace(graph: Graph, region: Region) -> None:
    """Leaves the graph as it is if the kernel does not build."""
    exposed, last = region.exposed(), list(region.nodes)[-1]
    try:
        tensors, sizes = _parameters(graph, region, last)
        recipe = _recipe(region, tensors + sizes, exposed)
    except Unsupported:
        return
    text, runner = recipe.encode(), runtime.Runner(recipe)
    if not runner.kernel:
        return
    key = hashlib.sha256(text.encode()).hexdigest()[:24]
    runtime.runners[key] = runner
    with graph.inserting_before(last.next):
        call = graph.call_function(FUSED, (tensors, sizes, key, text))
        with V.fake_mode:
            call.meta["val"] = FUSED(*map_arg(call.args, fake))
        for k, node in enumerate(exposed):
            result = graph.call_function(operator.getitem, (call, k))
            result.meta["val"] = fake(call)[k]
            node.replace_all_uses_with(result)
    stable_topological_sort(graph)
    _erase_unused(graph, region)
