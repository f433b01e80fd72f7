"""Times the whole programs, with the overlay and without it."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

import torch

from .. import OverlayError, enabled
from .programs import PROGRAMS
from .timing import Contender, interleaved

LARGEST_DIFFERENCE = 1e-3
SETTINGS = {"stock": partial(enabled, False), "overlay": partial(enabled, True)}


def table(rounds: int) -> Iterator[str]:
    yield "| Program | Stock, ms | Overlay, ms | Speed-up |"
    yield "|---|--:|--:|--:|"
    speedups = []
    for program in PROGRAMS:
        torch.manual_seed(0)
        work, results = program(), {}
        for name, setting in SETTINGS.items():
            with setting():
                results[name] = work()
        difference = (results["overlay"] - results["stock"]).abs().max()
        if not difference <= LARGEST_DIFFERENCE * results["stock"].abs().max():
            raise OverlayError(
                f"{program.__name__} differs from stock's result by {difference:.3g}"
            )
        contenders = {name: Contender(work, setting) for name, setting in SETTINGS.items()}
        stock, ours = interleaved(contenders, rounds, "cpu", slow_samples=rounds).values()
        speedups.append(stock / ours)
        yield f"| {program.__name__} | {stock * 1e3:.1f} | {ours * 1e3:.1f} | {stock / ours:.1f} |"
    yield f"| Geometric mean | | | {geometric_mean(speedups):.1f} |"
