"""Times the whole programs, with the overlay and without it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from statistics import geometric_mean

import torch

from .. import OverlayError, enabled
from .programs import PROGRAMS, Work
from .timing import Contender, interleaved

LARGEST_DIFFERENCE = {torch.float32: 5e-3, torch.float64: 1e-7}
SETTINGS = {"stock": partial(enabled, False), "overlay": partial(enabled, True)}


def check_agreement(program: str, work: Work) -> None:
    """Each result is held to its own size, so that a large loss hides no small gradient."""
    results = []
    for setting in SETTINGS.values():
        torch.manual_seed(0)
        with setting():
            results.append(work())
    stock, ours = results
    for name, expected in stock.items():
        difference, size = (ours[name] - expected).abs().max(), expected.abs().max()
        if not difference <= LARGEST_DIFFERENCE[size.dtype] * size:
            raise OverlayError(
                f"{program}: {name} differs from stock's by {difference / size:.2g} of its size"
            )


def _seconds(program: Callable[[], Work], rounds: int, device: str) -> list[float]:
    """A program may change the default dtype, and its library may warn."""
    default_dtype = torch.get_default_dtype()
    try:
        # Making a device the default slows every call, so the CPU is spared that.
        default_device = nullcontext() if device == "cpu" else torch.device(device)
        with warnings.catch_warnings(action="ignore"), default_device:
            torch.manual_seed(0)
            work = program()
            check_agreement(program.__name__, work)
            contenders = {name: Contender(work, setting) for name, setting in SETTINGS.items()}
            return list(interleaved(contenders, rounds, device, slow_samples=rounds).values())
    finally:
        torch.set_default_dtype(default_dtype)


def table(rounds: int, device: str = "cpu") -> Iterator[str]:
    yield "| Program | Stock, ms | Overlay, ms | Speed-up | What it does |"
    yield "|---|--:|--:|--:|---|"
    speedups, left_out = [], []
    for program in PROGRAMS:
        try:
            stock, ours = _seconds(program, rounds, device)
        except ModuleNotFoundError as error:
            left_out.append(f"{program.__name__} was left out: {error.name} is not installed")
            continue
        speedups.append(stock / ours)
        times = f"{stock * 1e3:.1f} | {ours * 1e3:.1f} | {stock / ours:.1f}"
        yield f"| {program.__name__} | {times} | {program.__doc__} |"
    yield f"| Geometric mean | | | {geometric_mean(speedups):.1f} | |"
    if left_out:
        yield ""
        yield from left_out
        yield (
            f"The mean is of {len(speedups)} programs out of {len(PROGRAMS)}. "
            "The extra aten-overlay[programs] has the libraries of the others."
        )
