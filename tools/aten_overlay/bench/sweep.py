"""Times drawn calls of each op, and ranks them by their loss to stock and to the machine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from random import Random
from statistics import geometric_mean
from typing import Any

import torch
from torch import Tensor

from .. import enabled, explain
from .draws import PRODUCTS, Draw, draw
from .families.steps import Step
from .ops import OPS, tensors_of
from .timing import Contender, fma_rate, interleaved

LEAST_SPEEDUP, MOST_TIMES_LIMIT, ROWS_SHOWN = 0.9, 8, 15
# The products have many more shapes than the other ops.
DRAWS_OF_A_PRODUCT = 8
# The overlay's own functions are left out, since stock has no time to lose to.
SWEPT = [name for name, op in OPS.items() if not op.on_stock]
WITHOUT_GRADIENT = ("all", "geqrf", "ldl_", "matrix_rank")


@dataclass(frozen=True)
class Timed:
    op: str
    is_backward: bool
    call: str
    route: str
    stock: float
    overlay: float
    limit: float

    @property
    def speedup(self) -> float:
        return self.stock / self.overlay

    @property
    def times_limit(self) -> float:
        return self.overlay / self.limit

    @property
    def is_loss(self) -> bool:
        return self.speedup < LEAST_SPEEDUP

    @property
    def is_slow_product(self) -> bool:
        return self.op in PRODUCTS and self.times_limit > MOST_TIMES_LIMIT


def _stored_bytes(x: Tensor) -> int:
    """An entry that is expanded counts once."""
    sizes = (size for size, step in zip(x.shape, x.stride(), strict=True) if step)
    return int(x.itemsize * prod(sizes))


def _time(drawn: Draw, backward: bool, rounds: int) -> Timed:
    def contender(function: Callable[..., Any], arguments: Sequence[Tensor], on: bool) -> Contender:
        call = partial(Step(function) if backward else function, *arguments)
        return Contender(call, partial(enabled, on))

    with enabled():
        tensors = (*drawn.arguments, *tensors_of(drawn.function(*drawn.arguments)))
        ours = contender(drawn.function, drawn.arguments, True)
        route = explain(ours.call).route
    # A backward pass reads or writes a gradient for each tensor, and has twice the arithmetic.
    traffic = sum(map(_stored_bytes, tensors)) * (2 if backward else 1)
    real = torch.promote_types(drawn.arguments[0].dtype.to_real(), torch.float32)
    arithmetic = drawn.fmas * (3 if backward else 1) / fma_rate(real, "cpu")
    contenders = {
        "stock": contender(drawn.function, drawn.arguments, False),
        "overlay": ours,
        "copy": contender(torch.clone, [torch.ones(traffic // 8 + 1)], False),
    }

    def timed(rounds: int) -> Timed:
        stock, overlay, copy = interleaved(contenders, rounds, "cpu", rounds).values()
        return Timed(drawn.op, backward, str(drawn), route, stock, overlay, max(copy, arithmetic))

    # Among hundreds of short timings some lose by chance, so a loss is timed again for longer.
    first = timed(rounds)
    return timed(3 * rounds) if first.is_loss else first


def measure(
    ops: Sequence[str], dtypes: Sequence[str] | None, seed: int, count: int, rounds: int
) -> Iterator[Timed]:
    """An op's draws depend on the seed alone, and not on the other ops."""
    for op in ops:
        has_step = not (op.startswith(WITHOUT_GRADIENT) or isinstance(OPS[op].function, Step))
        for number in range(count * (DRAWS_OF_A_PRODUCT if op in PRODUCTS else 1)):
            with enabled():
                drawn = draw(op, dtypes, Random(f"{seed} {op} {number}"))
            yield _time(drawn, has_step and number % 4 == 3, rounds)


def _table(title: str, rows: Sequence[Timed]) -> Iterator[str]:
    yield f"\n{title}\n"
    yield "| op | call | route | µs | speed-up | times the limit |"
    yield "|---|---|---|--:|--:|--:|"
    for row in rows:
        name = row.op + ", with backward" * row.is_backward
        figures = f"{row.overlay * 1e6:.0f} | {row.speedup:.2f} | {row.times_limit:.1f}"
        yield f"| {name} | {row.call} | {row.route} | {figures} |"


def summary(rows: Sequence[Timed]) -> str:
    losses, slow = sum(row.is_loss for row in rows), sum(row.is_slow_product for row in rows)
    text = (
        f"Of {len(rows)} draws, {losses} ran below {LEAST_SPEEDUP} times stock's speed. The lowest "
        f"speed-up was {min(row.speedup for row in rows):.2f}, and the geometric mean "
        f"{geometric_mean(row.speedup for row in rows):.1f}."
    )
    if products := sum(row.op in PRODUCTS for row in rows):
        text += f"\nOf {products} products, {slow} took over {MOST_TIMES_LIMIT} times their limit."
    return text


def tables(rows: Sequence[Timed]) -> Iterator[str]:
    losses = sum(row.is_loss for row in rows)
    by_speedup = sorted(rows, key=lambda row: row.speedup)
    yield from _table("The lowest speed-ups:", by_speedup[: max(losses, ROWS_SHOWN)])
    by_limit = sorted(rows, key=lambda row: -row.times_limit)
    if products := [row for row in by_limit if row.op in PRODUCTS]:
        slow = sum(row.is_slow_product for row in products)
        yield from _table(
            "The products furthest from the limit:", products[: max(slow, ROWS_SHOWN)]
        )
    if others := [row for row in by_limit if row.op not in PRODUCTS]:
        yield from _table("The other calls furthest from the limit:", others[:ROWS_SHOWN])
    yield f"\n{summary(rows)}"
