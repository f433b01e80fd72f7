"""The functions that torch lacks, against SciPy and against the same thing in stock's ops.

Each module here has a dict FUNCTIONS of comparisons, and may import SciPy.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch
from torch import Tensor

from ... import OverlayError, enabled
from ..options import MEGABYTE
from ..timing import Contender, interleaved

SIZES = range(2, 17)
SMALL_SIDE = 4
# SciPy's time grows in step with the batch, so a part of the batch is timed.
SCIPY_SAMPLE = 64
LARGEST_ERROR = 1e-3


@dataclass(frozen=True)
class Comparison:
    ours: Callable[..., Any]
    # Makes the float32 arguments for a number of problems and a side.
    arguments: Callable[[int, int], tuple[Tensor, ...]]
    # The relative residual of each problem, from our result and the arguments.
    error: Callable[..., Tensor]
    # It takes the arrays of one problem.
    in_scipy: Callable[..., Any]
    in_stock: Callable[..., Any] | None = None
    scipy_takes_batches: bool = False
    # The entries of one problem that count towards the size of a batch.
    entries: Callable[[int], int] = lambda n: n * n


def comparisons() -> dict[str, Comparison]:
    return {
        name: comparison
        for module in pkgutil.iter_modules(__path__, f"{__name__}.")
        for name, comparison in importlib.import_module(module.name).FUNCTIONS.items()
    }


def _on_batch(name: str, comparison: Comparison, n: int, rounds: int) -> dict[str, float]:
    """The speed-up over each rival."""
    count = MEGABYTE.count(4 * comparison.entries(n))
    arguments = comparison.arguments(count, n)
    with enabled():
        error = comparison.error(comparison.ours(*arguments), *arguments).max()
    if not error <= LARGEST_ERROR:
        raise OverlayError(f"{name} has a relative error of {error:.2g} at n = {n}")
    arrays = [x[:SCIPY_SAMPLE].numpy() for x in arguments]
    contenders = {
        "ours": Contender(partial(comparison.ours, *arguments), enabled),
        "scipy": Contender(
            partial(comparison.in_scipy, *arrays)
            if comparison.scipy_takes_batches
            else lambda: list(map(comparison.in_scipy, *arrays))
        ),
    }
    if comparison.in_stock:
        in_stock = partial(comparison.in_stock, *arguments)
        contenders["stock"] = Contender(in_stock, partial(enabled, False))
    seconds = interleaved(contenders, rounds, "cpu")
    seconds["scipy"] *= count / len(arrays[0])
    ours = seconds.pop("ours")
    return {rival: theirs / ours for rival, theirs in seconds.items()}


def _on_one_matrix(comparison: Comparison, rounds: int) -> float:
    arguments = [x[0] for x in comparison.arguments(1, SMALL_SIDE)]
    contenders = {
        "ours": Contender(partial(comparison.ours, *arguments), enabled),
        "scipy": Contender(partial(comparison.in_scipy, *(x.numpy() for x in arguments))),
    }
    seconds = interleaved(contenders, rounds, "cpu")
    return seconds["scipy"] / seconds["ours"]


def table(rounds: int, names: Sequence[str] = (), sizes: Sequence[int] = SIZES) -> Iterator[str]:
    known = comparisons()
    if unknown := [name for name in names if name not in known]:
        raise OverlayError(f"'{unknown[0]}' is not one of {', '.join(known)}")
    yield f"| function | SciPy | stock's ops | both | SciPy, one matrix, n = {SMALL_SIDE} |"
    yield "|---|--:|--:|--:|--:|"
    for name in names or known:
        torch.manual_seed(0)
        by_size = [_on_batch(name, known[name], n, rounds) for n in sizes]
        columns = [[row[rival] for row in by_size if rival in row] for rival in ("scipy", "stock")]
        columns.append([min(row.values()) for row in by_size])
        columns.append([_on_one_matrix(known[name], rounds)])
        cells = [f"{geometric_mean(column):.1f}" if column else "" for column in columns]
        yield f"| {name} | {' | '.join(cells)} |"
