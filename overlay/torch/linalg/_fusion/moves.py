"""Describes one call to FusedRun.h, for the sizes and strides that its tensors have."""

import array
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .recipe import Operand, Recipe, evaluate, strides_of

# The numbers of c10::ScalarType.
DTYPES = {torch.int8: 1, torch.int32: 3, torch.int64: 4, torch.bool: 11}
DTYPES |= {torch.float32: 6, torch.float64: 7}
# A shorter run is moved one entry at a time, unless it is a whole item.
SHORTEST_RUN = 4


class Layout(NamedTuple):
    shape: Sequence[Any]
    strides: Sequence[Any]
    dtype: torch.dtype


def _list(words: Sequence[int]) -> list[int]:
    return [len(words), *words]


def output_layouts(recipe: Recipe, symbols: dict[str, Any]) -> list[Layout]:
    shapes = ([evaluate(x, symbols) for x in output.operand.shape] for output in recipe.outputs)
    return [
        Layout(shape, strides_of(shape, output.order), getattr(torch, output.dtype))
        for shape, output in zip(shapes, recipe.outputs, strict=True)
    ]


def _offsets(steps: Sequence[tuple[int, int]]) -> list[int]:
    along = ([k * stride for k in range(size)] for size, stride in steps)
    return list(map(sum, itertools.product(*along)))


@functools.lru_cache(maxsize=1024)
def runs_of(
    steps: tuple[tuple[int, int], ...], slots: tuple[int, ...], spare: int
) -> list[list[int]]:
    """Cuts an item into runs of neighbouring entries: an offset, and then a list of slots.

    `steps` has the size and stride of each dimension. An entry that is not read goes to the
    spare slot, where that makes a run longer.
    """
    entries = sorted(zip(_offsets(steps), slots, strict=True))
    runs = []
    for _, group in itertools.groupby(enumerate(entries), lambda pair: pair[1][0] - pair[0]):
        run = [entry for _, entry in group]
        read = [k for k, (_, slot) in enumerate(run) if slot >= 0]
        if read:
            first = max(min(read[0], len(run) - SHORTEST_RUN), 0)
            run = run[first : max(read[-1] + 1, first + SHORTEST_RUN)]
            runs.append([run[0][0], *_list([spare if slot < 0 else slot for _, slot in run])])
    return runs


def _split(
    operand: Operand, layout: Layout, symbols: dict[str, int]
) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The sizes and strides of the batch, and those of an item."""
    shape = [evaluate(size, symbols) for size in operand.shape]
    own = [0 if size == 1 else stride for size, stride in zip(*layout[:2], strict=True)]
    strides = [0] * (len(shape) - len(own)) + own
    batch, item = [], []
    for dim, (size, entries, stride) in enumerate(zip(shape, operand.item, strides, strict=True)):
        if dim in operand.dims:
            minor = operand.minor if dim == operand.dims[-1] else 1
            major = entries // minor
            batch.append((size // entries, minor * stride))
            item += [(major, size // major * stride if major > 1 else 0), (minor, stride)]
        else:
            item.append((size, stride))
    return batch, item


def describe(recipe: Recipe, layouts: list[Layout], symbols: dict[str, int]) -> "array.array[int]":
    count = evaluate(recipe.batch, symbols)

    def moves(operands: list[Operand], are_written: bool = False) -> list[int]:
        words, total = [], 0
        for operand in operands:
            layout = layouts[operand.tensor]
            batch, item = _split(operand, layout, symbols)
            runs = runs_of(tuple(item), tuple(operand.slots), recipe.slab_size - 1)
            total += len(runs)
            words += [operand.tensor, DTYPES[layout.dtype]]
            words += _list([size for size, _ in batch]) + _list([stride for _, stride in batch])
            words += [count * len(operand.slots) * are_written, len(runs), *itertools.chain(*runs)]
        return [total, len(operands), *words]

    shared = [load for load in recipe.loads if not load.dims]
    words = [count, recipe.slab_size, recipe.groups, recipe.work]
    words += moves(shared) + moves([load for load in recipe.loads if load.dims])
    words += moves([x.operand for x in recipe.outputs if x.operand.dims], are_written=True)
    words += moves([x.operand for x in recipe.outputs if not x.operand.dims and x.divisor is None])
    summed, destinations = [], []
    for operand, _, _, divisor in recipe.outputs:
        if divisor is not None:
            summed += operand.slots
            for offset in _offsets(_split(operand, layouts[operand.tensor], symbols)[1]):
                destinations += [operand.tensor, offset, evaluate(divisor, symbols)]
    return array.array("q", words + _list([*summed, recipe.doubt]) + _list(destinations))
