"""The rules for products and reductions, within an item or over the batch."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from .nodes import arguments, fake, name_of, results, shape
from .program import Program
from .spans import Span, Unsupported, follow, guess_span, shape_of
from .trace import Batched, Read, Total, Trace, Value, as_terms, each, rule
from .views import from_end, keep_off


def multiply(trace: Trace, A: Tensor, B: Tensor) -> Tensor:
    """The terms of A @ B."""
    (m, k), n = A.shape[-2:], B.shape[-1]
    # Loops save nothing unless each entry is used several times.
    if m * k * n > trace.longest_product and min(m, k, n) > 2:
        # The step reads a factor where it lies, if that is in either order.
        turned = [bool((X[..., 0, 1] - X[..., 0, 0] == 1).all()) for X in (A, B)]
        A, B = (X.mT if turn else X for X, turn in zip((A, B), turned, strict=True))
        constants = (m, k, n, *turned)
        return trace.step("product", constants, Read(A), Read(B), (m, n), work=m * k * n, code=300)[
            0
        ]
    left, right = torch.broadcast_tensors(A.unsqueeze(-2), B.mT.unsqueeze(-3))
    rows, columns = left.reshape(-1, k).tolist(), right.reshape(-1, k).tolist()
    return as_terms(list(map(trace.program.dot, rows, columns)), left.shape[:-1])


def _batch_of_product(trace: Trace, A: Node, B: Node) -> tuple[Node, Span]:
    """A factor that has the batch in one dimension, and that span."""
    for factor in (A, B):
        value = trace.values.get(factor)
        if isinstance(value, Batched) and factor not in trace.borrowed:
            return factor, value.span
    for factor in (A, B):
        try:
            span = trace.own(factor).span if factor in trace.borrowed else None
            span = span or guess_span(shape(factor), trace.count)
        except Unsupported:
            continue
        if len(span.sizes) == 1:
            return factor, span
    raise Unsupported("it does not work on the whole batch")


@rule("mm", "bmm", "addmm", "baddbmm")
def _product(trace: Trace, node: Node) -> Value:
    if fake(node).dtype != trace.dtype:
        raise Unsupported(f"it computes with {fake(node).dtype}")
    given, p = arguments(node), trace.program
    adds = "beta" in given
    A, B = node.args[adds : adds + 2]
    factor, span = _batch_of_product(trace, A, B)
    if len(span.sizes) > 1:
        raise Unsupported("it works on a part of the batch")
    if span.last == -3:
        terms = multiply(trace, trace.take(A, span), trace.take(B, span))
    elif factor is A and span.last == -2:
        terms = multiply(trace, trace.take(A, span), trace.shared(B))
    elif factor is B and span.last == -1:
        terms = multiply(trace, trace.shared(A), trace.take(B, span))
    elif adds:
        raise Unsupported("it adds to a sum over the batch")
    else:
        columns, rows = span._replace(last=-1), span._replace(last=-2)
        return Total(multiply(trace, trace.take(A, columns), trace.take(B, rows)))
    if adds:
        terms = each(p.mul, terms, trace.scalar(given["alpha"]))
        if isinstance(given["beta"], Node):
            raise Unsupported("it takes a dynamic size")
        if given["beta"] != 0:
            terms = each(p.fma, trace.take(node.args[0], span), trace.scalar(given["beta"]), terms)
    return Batched(terms, span)


def lines_of(terms: Tensor, dims: list[int]) -> list[list[int]]:
    """The terms along these dimensions, for each place in the others."""
    length = math.prod(terms.shape[dim] for dim in dims)
    return list(terms.movedim(dims, list(range(-len(dims), 0))).reshape(-1, length).tolist())


def from_lines(lines: list[list[int]], like: Tensor, dim: int) -> Tensor:
    return as_terms(lines, like.movedim(dim, -1).shape).movedim(-1, dim)


def _reduced(node: Node) -> tuple[list[int], bool]:
    given, rank = arguments(node), len(shape(node.args[0]))
    dims = given.get("dim", given.get("dims"))
    if dims == [] and name_of(node) in ("any", "all"):
        raise Unsupported("it reduces no dimension")
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    return sorted(from_end(dims, rank)), given.get("keepdim", False)


def _within_item(trace: Trace, node: Node, *formulas: Callable[[list[int]], int]) -> Value:
    """One result for each formula, which makes one term of a line of them."""
    terms, span = trace.own(node.args[0])
    dims, keeps = _reduced(node)
    keep_off(span, dims, terms.dim())
    sizes = [
        1 if dim in dims else terms.shape[dim]
        for dim in range(-terms.dim(), 0)
        if keeps or dim not in dims
    ]
    span = follow(span, sizes, shape_of(results(node)[0]))
    lines = lines_of(terms, dims)
    values: list[Any] = [Batched(as_terms(list(map(f, lines)), sizes), span) for f in formulas]
    return values if len(values) > 1 else values[0]


def _real(trace: Trace, node: Node) -> None:
    if results(node)[0].dtype != trace.dtype:
        raise Unsupported(f"it computes with {results(node)[0].dtype}")


def _mean(p: Program, line: list[int]) -> int:
    return p.div(p.fold(p.add, line), p.number(len(line)))


@rule("sum", "mean")
def _sum(trace: Trace, node: Node) -> Value:
    if fake(node).dtype != torch.int64 or fake(node.args[0]).is_floating_point():
        _real(trace, node)
    p, is_mean, sizes = trace.program, name_of(node) == "mean", shape(node.args[0])
    terms, span = trace.own(node.args[0])
    dims, _ = _reduced(node)
    if all(dim in dims or sizes[dim] == 1 for dim in span.dims):
        sums = [p.fold(p.add, line) for line in lines_of(terms, dims)]
        divisor = math.prod(sizes[dim] for dim in dims) if is_mean else 1
        return Total(as_terms(sums, shape(node)), divisor)
    return _within_item(trace, node, lambda x: _mean(p, x) if is_mean else p.fold(p.add, x))


@rule("prod")
def _prod(trace: Trace, node: Node) -> Value:
    _real(trace, node)
    return _within_item(trace, node, lambda x: list(itertools.accumulate(x, trace.program.mul))[-1])


@rule("any", "all")
def _any(trace: Trace, node: Node) -> Value:
    p = trace.program
    combine = p.either if name_of(node) == "any" else p.both
    return _within_item(trace, node, lambda x: p.flag(p.fold(combine, list(map(p.truth, x)))))


@rule("amax", "amin", "max", "min", "argmax", "argmin")
def _extreme(trace: Trace, node: Node) -> Value:
    p, name = trace.program, name_of(node)
    if "other" in arguments(node):
        raise Unsupported("it is not a reduction")

    def value(line: list[int]) -> int:
        return p.fold(p.maximum if "max" in name else p.minimum, line)

    def place(line: list[int]) -> int:
        """That of the first NaN, or else of the first among equals."""
        best, found = value(line), p.number(0)
        for k, x in reversed(list(enumerate(line))):
            found = p.select(p.either(p.equal(x, best), p.is_nan(x)), p.number(k), found)
        return found

    formulas = [place] if name.startswith("arg") else [value, place][: len(results(node))]
    return _within_item(trace, node, *formulas)


@rule("var", "var_mean")
def _variance(trace: Trace, node: Node) -> Value:
    _real(trace, node)
    p, correction = trace.program, arguments(node).get("correction", "absent")
    if not isinstance(correction, (int, float, type(None))):
        raise Unsupported("its correction is not a constant")

    def variance(line: list[int]) -> int:
        mean = _mean(p, line)
        freedom = max(len(line) - (1 if correction is None else correction), 0)
        # Deviations from a rounded mean have a mean of their own.
        rough = [p.sub(x, mean) for x in line]
        rest = _mean(p, rough)
        return p.div(p.fold(p.add, [p.square(p.sub(x, rest)) for x in rough]), p.number(freedom))

    return _within_item(trace, node, *[variance, lambda x: _mean(p, x)][: len(results(node))])


@rule("cumsum", "cumprod")
def _scan(trace: Trace, node: Node) -> Value:
    _real(trace, node)
    terms, span = trace.own(node.args[0])
    dim = arguments(node)["dim"]
    keep_off(span, [dim], terms.dim())
    combine = trace.program.add if name_of(node) == "cumsum" else trace.program.mul
    lines = [list(itertools.accumulate(line, combine)) for line in lines_of(terms, [dim])]
    return Batched(from_lines(lines, terms, dim), span)
