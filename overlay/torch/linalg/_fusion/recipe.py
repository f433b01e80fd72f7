"""All that is needed to run a region. It is stored in the graph, and so in Inductor's caches."""

import base64
import json
import zlib
from typing import Any, NamedTuple

# An int, or a Python expression in the region's symbols.
Size = int | str


class Operand(NamedTuple):
    """A tensor that the kernel reads or writes."""

    # Its place among the inputs, the sizes, the limit on sweeps and the outputs, in that order.
    tensor: int
    shape: list[Size]
    item: list[int]
    # The dimensions that hold the batch, and the rest of a Span. All items share it if none does.
    dims: list[int]
    minor: int
    # For each entry of an item, its slot in the slab, or -1 if it is not read.
    slots: list[int]


class Output(NamedTuple):
    operand: Operand
    dtype: str
    # Its dimensions, from that with the smallest stride on.
    order: list[int]
    # What a sum over the batch is divided by. It is None for a result that is no such sum.
    divisor: Size | None


class Recipe(NamedTuple):
    body: str
    dtype: str
    slab_size: int
    groups: int
    work: int
    batch: Size
    # The name of each size that the region is given, if it is a symbol.
    symbols: list[str]
    loads: list[Operand]
    outputs: list[Output]
    # The slot that is 1 for an item that the kernel cannot get right.
    doubt: int
    iterates: bool
    # A Python function that runs the region's ops one by one.
    unfused: str
    # These two are for the user.
    ops: str
    ending: str

    def encode(self) -> str:
        return base64.b64encode(zlib.compress(json.dumps(self).encode())).decode()

    @staticmethod
    def decode(text: str) -> "Recipe":
        recipe = Recipe(*json.loads(zlib.decompress(base64.b64decode(text))))
        return recipe._replace(
            loads=[Operand(*load) for load in recipe.loads],
            outputs=[Output(Operand(*output[0]), *output[1:]) for output in recipe.outputs],
        )


def evaluate(size: Size, symbols: dict[str, Any]) -> Any:
    return size if isinstance(size, int) else eval(size, {"__builtins__": {}}, symbols)


def strides_of(shape: list[Any], order: list[int]) -> list[Any]:
    strides, stride = [1] * len(shape), 1
    for dim in order:
        strides[dim], stride = stride, stride * shape[dim]
    return strides
