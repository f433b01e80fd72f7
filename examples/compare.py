"""Runs an example's work on stock torch and on the overlay, and prints how they compare."""

import time
from collections.abc import Callable

from torch import Tensor

import aten_overlay


def compare(work: Callable[[], Tensor], rounds: int = 3) -> Tensor:
    """Returns the overlay's answer."""
    best = {False: float("inf"), True: float("inf")}
    answers = {}
    for _ in range(rounds):
        for on in best:
            with aten_overlay.enabled(on):
                start = time.perf_counter()
                answers[on] = work()
                best[on] = min(best[on], time.perf_counter() - start)
    difference = (answers[True] - answers[False]).abs().max() / answers[False].abs().max()
    print(f"stock    {best[False] * 1e3:8.1f} ms")
    print(f"overlay  {best[True] * 1e3:8.1f} ms  ({best[False] / best[True]:.2f}x)")
    print(f"largest difference, relative to the largest answer: {difference:.1e}")
    return answers[True]
