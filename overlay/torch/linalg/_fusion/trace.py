"""Runs ops on one item, whose entries are terms of a program.

A tensor of the graph becomes a small tensor of the terms' numbers. Views, stacks and broadcasts
are thus done here by torch itself, and leave nothing for the kernel to do.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from .constants import Constants
from .nodes import fake, is_tensor, shape
from .program import FALSE, Argument, Program, Step
from .spans import Shape, Size, Span, Unsupported, fixed, guess_span, item_shape, size_of

# Integers are held in the lanes' own type, in which those up to here are exact.
LARGEST_INTEGER = 1 << 24
SWEEPS = "sweeps"


class Batched(NamedTuple):
    terms: Tensor
    span: Span


class Total(NamedTuple):
    """A sum of terms over the batch, which is known only once the kernel has ended."""

    terms: Tensor
    # If this is None, all items have the same terms, and the result is those of any one.
    divisor: Size | None = 1


class Input(NamedTuple):
    # A tensor or a size of the graph, or SWEEPS for the limit on iterations.
    source: Node | str
    # What it is broadcast to. Without a span, all items share it.
    shape: Shape
    span: Span | None


class Read(NamedTuple):
    """Marks an argument that a step leaves as it is."""

    terms: Tensor


# What a rule gives for a node: a list if the op has several results.
Value = Batched | Total | list[Batched | Total | None]
Rule = Callable[["Trace", Node], Value]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def as_terms(terms: Any, sizes: Iterable[int]) -> Tensor:
    return torch.tensor(terms, dtype=torch.int64, device="cpu").reshape(tuple(sizes))


def listed(terms: Tensor) -> list[int]:
    return list(terms.flatten().tolist())


def each(function: Callable[..., int], *operands: Tensor) -> Tensor:
    operands = torch.broadcast_tensors(*operands)
    return as_terms(list(map(function, *map(listed, operands))), operands[0].shape)


class Trace:
    def __init__(
        self, count: Size, dtype: torch.dtype, constants: Constants, longest_product: int
    ) -> None:
        self.count, self.dtype, self.constants = count, dtype, constants
        # A product with more multiplications than this is done in loops.
        self.longest_product = longest_product
        self.program = Program()
        self.values: dict[Node, Value] = {}
        # Views of tensors from outside, which can be read again with the batch somewhere else.
        self.borrowed: set[Node] = set()
        self.inputs: dict[Input, Tensor] = {}
        # For each node, a mask of the items that only the op itself can get right.
        self.doubts: dict[Node, int] = {}

    def span_among(self, nodes: Iterable[Any], sizes: Shape) -> Span:
        """The span of an operand that is computed here, or else a guess for these sizes."""
        for node in nodes:
            value = self.values.get(node) if isinstance(node, Node) else None
            if isinstance(value, Batched) and node not in self.borrowed:
                return value.span
        return guess_span(sizes, self.count)

    def own(self, node: Node) -> Batched:
        """A tensor, with the batch where it already lies."""
        value = self.values.get(node)
        if isinstance(value, Batched):
            return value
        span = guess_span(shape(node), self.count)
        return Batched(self.take(node, span), span)

    def take(self, operand: Any, span: Span, converts: bool = False) -> Tensor:
        """The terms of an operand, with the batch in this span. Shared operands are broadcast.

        Set `converts` if the op rounds its operands to the region's dtype, or may as well.
        """
        if not is_tensor(operand):
            return self.scalar(operand)
        value = self.values.get(operand)
        if isinstance(value, Batched) and value.span == span:
            return value.terms
        if value is not None and operand not in self.borrowed:
            raise Unsupported("the batch lies differently in its operands")
        sizes = shape(operand)
        ones = (1,) * len(span.sizes)
        constant = self.constants(operand)
        if constant is not None and span.sizes_in(constant.shape) == ones:
            terms = self._numbers(constant)
        else:
            self._check_input(fake(operand), converts)
            if span.sizes_in(sizes) == ones:
                terms = self._load(Input(operand, sizes, None))
            else:
                terms = self._load(Input(operand, span.replace_in(sizes, span.sizes), span))
        return terms.expand(item_shape(sizes, span))

    def shared(self, node: Node, converts: bool = False) -> Tensor:
        """The terms of a tensor that has no batch."""
        return self.take(node, Span(-len(shape(node)) - 1, (self.count,), (1,), 1), converts)[0]

    def scalar(self, value: Any) -> Tensor:
        if isinstance(value, Node) and isinstance(fake(value), (int, torch.SymInt)):
            size = size_of(fake(value))
            if not isinstance(size, int):
                return self._load(Input(value, (), None))
            value = size
        if not isinstance(value, (bool, int, float)):
            raise Unsupported("it takes a number that is known only when the graph runs")
        return as_terms(self.program.number(value), ())

    def sweeps(self) -> Tensor:
        return self._load(Input(SWEEPS, (), None))

    def doubt(self, node: Node, masks: Tensor) -> None:
        earlier = self.doubts.get(node, FALSE)
        self.doubts[node] = self.program.fold(self.program.either, [earlier, *listed(masks)])

    def step(
        self,
        name: str,
        constants: tuple[int, ...],
        *arguments: Tensor | Read | tuple[int, int],
        work: int,
        code: int,
    ) -> list[Tensor]:
        """Calls a step for each matrix of an item, and returns the arguments that it may write.

        An argument that the step only writes is given by its shape.
        """
        given = [x.terms if isinstance(x, Read) else x for x in arguments]
        outer = torch.broadcast_shapes(*(x.shape[:-2] for x in given if isinstance(x, Tensor)))
        sides = [tuple(x.shape[-2:]) if isinstance(x, Tensor) else x for x in given]
        kinds = tuple(
            Argument(rows * cols, isinstance(x, Tensor), not isinstance(argument, Read))
            for argument, x, (rows, cols) in zip(arguments, given, sides, strict=True)
        )
        filled = [
            x.expand(*outer, -1, -1).mT.reshape(math.prod(outer), -1)
            for x in given
            if isinstance(x, Tensor)
        ]
        detail = Step(name, tuple(map(int, constants)), kinds, work, code)
        term = self.program.term
        calls = [term("step", *row, detail=detail) for row in torch.cat(filled, 1).tolist()]
        return [
            as_terms(
                [term("result", call, detail=(k, e)) for call in calls for e in range(kind.size)],
                (*outer, *reversed(sides[k])),
            ).mT
            for k, kind in enumerate(kinds)
            if kind.is_written
        ]

    def _numbers(self, constant: Tensor) -> Tensor:
        if constant.is_complex():
            raise Unsupported("it takes complex numbers")
        values = constant.flatten().tolist()
        if not constant.is_floating_point() and max(map(abs, values), default=0) > LARGEST_INTEGER:
            raise Unsupported("it takes large integers")
        return as_terms(list(map(self.program.number, values)), constant.shape)

    def _check_input(self, tensor: Tensor, converts: bool) -> None:
        allowed = [self.dtype, torch.bool]
        if converts:
            allowed += [torch.int32, torch.int64]
        if tensor.dim() == 0 and converts:
            allowed += [torch.float32, torch.float64]
        if tensor.dtype not in allowed:
            raise Unsupported(f"it takes {tensor.dtype}")
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise Unsupported("it takes a tensor that is not dense and on the CPU")

    def _load(self, input: Input) -> Tensor:
        if input not in self.inputs:
            item = item_shape(input.shape, input.span) if input.span else fixed(input.shape)
            place, entries = len(self.inputs), range(math.prod(item))
            terms = [self.program.term("load", detail=(place, entry)) for entry in entries]
            self.inputs[input] = as_terms(terms, item)
        return self.inputs[input]
