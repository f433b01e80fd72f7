"""Where the batch lies in a tensor.

In row-major order, a tensor's elements run through some entries of an item, then through the
batch, and then through more entries. Any such cut divides a tensor into items, so a guess at it
may be useless, but cannot be wrong. A reshape keeps the cut, which is how the batch is followed
when matmul folds it into the rows of a matrix.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

# An int, or a sympy expression in the symbols of a dynamic graph.
Size = Any
Shape = tuple[Size, ...]
MOST_ENTRIES = 1024


class Unsupported(Exception):
    """An op cannot join a region. The message tells the user why."""


class Span(NamedTuple):
    """The neighbouring dimensions that hold the batch."""

    # The last of them, counted from the end, and so negative.
    last: int
    sizes: Shape
    # What is left of each for one item. Only the first and the last can be more than 1.
    item: tuple[int, ...]
    # How many entries of the last dimension lie inside the batch's own stride.
    minor: int

    @property
    def dims(self) -> range:
        return range(self.last - len(self.sizes) + 1, self.last + 1)

    def shifted(self, by: int) -> "Span":
        return self._replace(last=self.last + by)

    def replace_in(self, shape: Sequence[Size], sizes: Sequence[Size]) -> Shape:
        """The shape, with other sizes in these dimensions. It is lengthened as if broadcast."""
        padded = [1] * (-self.dims[0] - len(shape)) + list(shape)
        for dim, size in zip(self.dims, sizes, strict=True):
            padded[dim] = size
        return tuple(padded)

    def sizes_in(self, shape: Sequence[Size]) -> Shape:
        return tuple(shape[dim] if -dim <= len(shape) else 1 for dim in self.dims)


def size_of(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def hint_of(size: int | torch.SymInt) -> Any:
    """The size in the call that is being compiled, or None if data decides it."""
    return size if isinstance(size, int) else size.node.hint


def shape_of(tensor: torch.Tensor) -> Shape:
    return tuple(map(size_of, tensor.shape))


def ratio(size: Size, divisor: Size) -> int | None:
    """size / divisor, if that is a known integer."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor and size % divisor == 0 else None
    quotient = size / divisor
    if not quotient.is_number:
        quotient = quotient.cancel()
    return int(quotient) if quotient.is_Integer else None


def _is_multiple(size: Size, factor: int) -> bool:
    content = size if isinstance(size, int) else size.as_content_primitive()[0]
    return bool(content % factor == 0)


def fixed(shape: Sequence[Size]) -> tuple[int, ...]:
    """The shape of one item, which has to be known and small."""
    if not all(isinstance(size, int) for size in shape):
        raise Unsupported("the shape of its items is dynamic")
    if not 0 < math.prod(shape) <= MOST_ENTRIES:
        raise Unsupported(f"its items are empty, or have more than {MOST_ENTRIES} entries")
    return tuple(shape)


def item_shape(shape: Shape, span: Span) -> tuple[int, ...]:
    return fixed(span.replace_in(shape, span.item))


def inner_entries(item: Sequence[int], span: Span) -> int:
    return span.minor * math.prod(item[len(item) + span.last + 1 :])


def span_between(shape: Shape, outer: int, inner: int) -> Span:
    """The span that has this many entries of an item before the batch, and after it."""
    first, last = 0, len(shape) - 1
    while first < last and isinstance(shape[last], int) and inner % shape[last] == 0:
        inner, last = inner // shape[last], last - 1
    while first < last and isinstance(shape[first], int) and outer % shape[first] == 0:
        outer, first = outer // shape[first], first + 1
    item = (outer * inner,) if first == last else (outer, *[1] * (last - first - 1), inner)
    sizes = shape[first : last + 1]
    if not all(map(_is_multiple, sizes, item)):
        raise Unsupported("it mixes the batch with the entries of an item")
    return Span(last - len(shape), sizes, item, inner)


def guess_span(shape: Shape, count: Size) -> Span:
    """Prefers dimensions that hold the batch and nothing else, and then the outermost."""
    fits = []
    for first in range(len(shape)):
        for end in range(first + 1, len(shape) + 1):
            if extra := ratio(math.prod(shape[first:end]), count):
                fits.append((extra > 1, first, end, extra))
    for _, first, end, extra in sorted(fits):
        outer, inner = math.prod(fixed(shape[:first])), math.prod(fixed(shape[end:]))
        if _is_multiple(shape[end - 1], extra):
            return span_between(shape, outer, inner * extra)
        if _is_multiple(shape[first], extra):
            return span_between(shape, outer * extra, inner)
    raise Unsupported("it does not work on the whole batch")


def follow(span: Span, item: Sequence[int], shape: Shape) -> Span:
    """Finds the span again, after an op that has changed other dimensions only."""
    last = max(dim for dim in range(-len(shape), 0) if shape[dim] != item[dim])
    return span._replace(last=last)
