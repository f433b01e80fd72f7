"""The rules for ops that only move entries."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from .nodes import RESHAPES, arguments, fake, results, shape
from .spans import (
    Span,
    Unsupported,
    fixed,
    follow,
    inner_entries,
    item_shape,
    shape_of,
    size_of,
    span_between,
)
from .trace import Batched, Trace, Value, as_terms, listed, rule


def from_end(dims: Iterable[int], rank: int) -> list[int]:
    return [dim % rank - rank for dim in dims]


def keep_off(span: Span, dims: Iterable[int], rank: int) -> None:
    if set(from_end(dims, rank)) & set(span.dims):
        raise Unsupported("it works across the batch")


def _dims(given: dict[str, Any]) -> list[int]:
    names = ("dim", "dim1", "dim2", "dimension")
    return [given[name] for name in names if name in given] + list(given.get("dims", ()))


def _known_size(node: Node) -> int:
    size = size_of(fake(node)) if isinstance(fake(node), (int, torch.SymInt)) else None
    if not isinstance(size, int):
        raise Unsupported("it takes a dynamic size")
    return size


def _call(node: Node, *tensors: Any) -> Any:
    """The node's op, on other tensors."""
    rest = node.args[len(tensors) :]
    args, kwargs = map_arg((rest, node.kwargs), _known_size)
    return node.target(*tensors, *args, **kwargs)


def _moved(terms: Tensor, span: Span, result: Tensor) -> Batched:
    return Batched(terms, follow(span, terms.shape, shape_of(result)))


@rule("getitem")
def _getitem(trace: Trace, node: Node) -> Value:
    values = trace.values.get(node.args[0])
    value = values[node.args[1]] if isinstance(values, list) else None
    if value is None:
        raise Unsupported("it is a result of an op outside the region")
    return value


@rule(*RESHAPES)
def _reshape(trace: Trace, node: Node) -> Value:
    terms, span = trace.own(node.args[0])
    inner = inner_entries(terms.shape, span)
    span = span_between(shape(node), terms.numel() // inner, inner)
    return Batched(terms.reshape(item_shape(shape(node), span)), span)


@rule("expand", "clone")
def _expand(trace: Trace, node: Node) -> Value:
    span = trace.span_among(node.args[:1], shape(node))
    return Batched(trace.take(node.args[0], span), span)


@rule("permute")
def _permute(trace: Trace, node: Node) -> Value:
    terms, span = trace.own(node.args[0])
    sizes, order = shape(node.args[0]), from_end(node.args[1], terms.dim())
    long = [dim for dim in order if sizes[dim] != 1]
    batch = [dim for dim in span.dims if sizes[dim] != 1]
    if long[long.index(batch[0]) :][: len(batch)] != batch:
        raise Unsupported("it reorders the dimensions of the batch")
    after = order[order.index(span.last) + 1 :]
    inner = span.minor * math.prod(terms.shape[dim] for dim in after)
    return Batched(terms.permute(order), span_between(shape(node), terms.numel() // inner, inner))


@rule("slice", "select", "diagonal", "unfold", "flip", "rev")
def _part(trace: Trace, node: Node) -> Value:
    terms, span = trace.own(node.args[0])
    if node.target is torch.ops.aten.slice.Tensor and shape(node) == shape(node.args[0]):
        return Batched(terms, span)
    keep_off(span, _dims(arguments(node)), terms.dim())
    return _moved(_call(node, terms), span, fake(node))


@rule("split", "split_with_sizes", "unbind")
def _split(trace: Trace, node: Node) -> Value:
    terms, span = trace.own(node.args[0])
    keep_off(span, _dims(arguments(node)), terms.dim())
    return [_moved(x, span, y) for x, y in zip(_call(node, terms), results(node), strict=True)]


@rule("repeat")
def _repeat(trace: Trace, node: Node) -> Value:
    span = trace.span_among(node.args[:1], shape(node))
    item, terms = item_shape(shape(node), span), trace.take(node.args[0], span)
    if span.sizes_in(shape(node.args[0])) not in (span.sizes, (1,) * len(span.sizes)):
        raise Unsupported("it works across the batch")
    sizes = (1,) * (len(item) - terms.dim()) + terms.shape
    return Batched(terms.repeat([n // m for n, m in zip(item, sizes, strict=True)]), span)


@rule("cat")
def _cat(trace: Trace, node: Node) -> Value:
    parts = [part for part in node.args[0] if 0 not in shape(part)]
    (dim,) = from_end(_dims(arguments(node)), len(shape(node)))
    span = joined = trace.span_among(parts, shape(node))
    if dim in span.dims:
        # Batches that follow one another, as the steps of a rollout do, make longer items.
        span = trace.span_among(parts, shape(parts[0]))
        if dim != span.dims[0] or any(shape(part) != shape(parts[0]) for part in parts):
            raise Unsupported("it works across the batch")
        joined = span._replace(
            sizes=(shape(node)[dim], *span.sizes[1:]),
            item=(len(parts) * span.item[0], *span.item[1:]),
        )
    return Batched(_call(node, [trace.take(part, span) for part in parts]), joined)


@rule("constant_pad_nd")
def _pad(trace: Trace, node: Node) -> Value:
    given = arguments(node)
    terms, span = trace.own(given["self"])
    pad = given["pad"]
    if not all(isinstance(width, int) for width in pad) or not fake(node).is_floating_point():
        raise Unsupported("it pads by a dynamic size, or pads integers")
    keep_off(span, [-1 - k // 2 for k, width in enumerate(pad) if width], terms.dim())
    return Batched(node.target(terms, pad, trace.scalar(given["value"]).item()), span)


@rule("slice_scatter", "select_scatter", "diagonal_scatter")
def _scatter(trace: Trace, node: Node) -> Value:
    whole, part = node.args[:2]
    span, rank = trace.span_among([whole], shape(node)), len(shape(node))
    if fake(part).dtype != fake(node).dtype:
        raise Unsupported("it changes the dtype")
    if shape(part) == shape(node):
        span = trace.span_among([part], shape(node))
        return Batched(trace.take(part, span), span)
    dims = from_end(_dims(arguments(node)), rank)
    keep_off(span, dims, rank)
    # A selected dimension is missing from the part, and a diagonal comes last in it.
    missing = sum(dim > span.last for dim in dims) if len(shape(part)) < rank else 0
    source = trace.take(part, span.shifted(missing - (len(dims) == 2)))
    return Batched(_call(node, trace.take(whole, span).contiguous(), source), span)


def _indices(trace: Trace, nodes: list[Node | None], span: Span, terms: Tensor) -> list[Any]:
    indices = []
    for dim, node in enumerate(nodes):
        index = None if node is None else trace.constants(node)
        if node is not None:
            if index is None or index.dtype not in (torch.int32, torch.int64):
                raise Unsupported("its indices are not constant integers")
            keep_off(span, [dim], terms.dim())
            if not ((-terms.shape[dim] <= index) & (index < terms.shape[dim])).all():
                raise Unsupported("an index is out of range")
            index = index.expand(fixed(shape(node)))
        indices.append(index)
    return indices


@rule("index", "_unsafe_index")
def _index(trace: Trace, node: Node) -> Value:
    terms, span = trace.own(node.args[0])
    indices = _indices(trace, node.args[1], span, terms)
    return _moved(torch.ops.aten.index(terms, indices), span, fake(node))


@rule("index_put", "_unsafe_index_put")
def _index_put(trace: Trace, node: Node) -> Value:
    given = arguments(node)
    if fake(node).dtype != trace.dtype:
        raise Unsupported(f"it gives {fake(node).dtype}")
    span = trace.span_among([given["self"]], shape(node))
    terms = trace.take(given["self"], span)
    indices = _indices(trace, given["indices"], span, terms)
    places = torch.ops.aten.index(as_terms(range(terms.numel()), terms.shape), indices)
    # Making the span longer shows where it lies among the entries that are indexed.
    longer = list(terms.shape)
    longer[span.last] += 1
    probe = torch.ops.aten.index(terms.new_zeros(longer), indices)
    values = trace.take(given["values"], follow(span, places.shape, probe.shape))
    entries = listed(terms)
    for place, value in zip(listed(places), listed(values.expand_as(places)), strict=True):
        entries[place] = trace.program.add(entries[place], value) if given["accumulate"] else value
    return Batched(as_terms(entries, terms.shape), span)
