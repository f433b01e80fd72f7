"""The rules for ops in which data chooses among the entries of an item.

Each lane has its own choice, so every candidate is visited, as in Note [Pivoting in lanes].
"""

from torch import Tensor
from torch.fx import Node

from .nodes import arguments, fake, name_of, shape
from .program import ZERO, Program
from .reductions import from_lines, lines_of
from .spans import Span, Unsupported
from .trace import Batched, Trace, Value, each, rule
from .views import keep_off

LONGEST_LINE = 16


def _check(span: Span, terms: Tensor, dim: int) -> None:
    keep_off(span, [dim], terms.dim())
    if terms.shape[dim] > LONGEST_LINE:
        raise Unsupported(f"it chooses among more than {LONGEST_LINE} entries")


def _pick(p: Program, places: list[int], wanted: int, line: list[int]) -> int:
    found = line[0]
    for place, x in zip(places[1:], line[1:], strict=True):
        found = p.select(p.equal(place, wanted), x, found)
    return found


def _operands(trace: Trace, node: Node) -> tuple[Span, Tensor, Tensor, int]:
    given, p = arguments(node), trace.program
    whole, index, dim = given["self"], given["index"], given["dim"]
    sizes = [
        [size for k, size in enumerate(shape(x)) if k != dim % len(shape(x))]
        for x in (whole, index)
    ]
    if sizes[0] != sizes[1]:
        raise Unsupported("its index covers a part of its input")
    span = trace.span_among([whole, index, given.get("src")], shape(node))
    terms, indices = trace.take(whole, span), trace.take(index, span, converts=True)
    _check(span, terms, dim)
    last = p.number(terms.shape[dim] - 1)
    trace.doubt(node, each(lambda x: p.either(p.greater(ZERO, x), p.greater(x, last)), indices))
    return span, terms, indices, dim


@rule("gather")
def _gather(trace: Trace, node: Node) -> Value:
    span, terms, indices, dim = _operands(trace, node)
    places = list(map(trace.program.number, range(terms.shape[dim])))
    lines = [
        [_pick(trace.program, places, index, line) for index in wanted]
        for line, wanted in zip(lines_of(terms, [dim]), lines_of(indices, [dim]), strict=True)
    ]
    return Batched(from_lines(lines, indices, dim), span)


@rule("scatter", "scatter_add")
def _scatter(trace: Trace, node: Node) -> Value:
    given, p = arguments(node), trace.program
    if "reduce" in given or fake(node).dtype != trace.dtype:
        raise Unsupported("it reduces, or scatters integers")
    span, terms, indices, dim = _operands(trace, node)
    source = trace.take(given.get("src", given.get("value")), span)
    source = source[tuple(map(slice, indices.shape))] if source.dim() else source.expand_as(indices)
    lines = lines_of(terms, [dim])
    for line, *pairs in zip(lines, lines_of(indices, [dim]), lines_of(source, [dim]), strict=True):
        for index, x in zip(*pairs, strict=True):
            for k, old in enumerate(line):
                new = p.add(old, x) if name_of(node) == "scatter_add" else x
                line[k] = p.select(p.equal(index, p.number(k)), new, old)
    return Batched(from_lines(lines, terms, dim), span)


@rule("sort")
def _sort(trace: Trace, node: Node) -> Value:
    given, p = arguments(node), trace.program
    (terms, span), dim = trace.own(given["self"]), given["dim"]
    _check(span, terms, dim)
    places = list(map(p.number, range(terms.shape[dim])))

    def overtakes(later: int, earlier: int) -> int:
        """The sort is stable, and NaN counts as the largest number."""
        small, large = (earlier, later) if given["descending"] else (later, earlier)
        is_last = p.both(p.is_nan(large), p.equal(small, small))
        return p.flag(p.either(p.greater(large, small), is_last))

    values, indices = [], []
    for line in lines_of(terms, [dim]):
        ranks = list(places)
        for j, later in enumerate(line):
            for i, earlier in enumerate(line[:j]):
                swaps = overtakes(later, earlier)
                ranks[i], ranks[j] = p.add(ranks[i], swaps), p.sub(ranks[j], swaps)
        values.append([_pick(p, ranks, place, line) for place in places])
        indices.append([_pick(p, ranks, place, places) for place in places])
    return [Batched(from_lines(lines, terms, dim), span) for lines in (values, indices)]
