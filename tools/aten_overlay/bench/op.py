"""What the benchmark knows of one op. Each file in families/ describes some ops with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from . import ratios
from .systems import System


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    arguments: Callable[[System], tuple[Tensor, ...]]
    ratio: ratios.Ratio
    # Multiply-adds for a matrix of side n with k right-hand sides. Those of the iterative ops are
    # Golub and Van Loan's estimates.
    fmas: Callable[[int, int], float]
    # Turns the random system into the op's kind.
    kind: Callable[[System], System] = lambda s: s
    # The longer side of its matrices, for a batch that is given in bytes.
    length: Callable[[int], int] = lambda n: n
    # What a user of stock torch would write, if it lacks the function.
    on_stock: Callable[..., Any] | None = None


def matrix(s: System) -> tuple[Tensor, ...]:
    return (s.A,)


def both(s: System) -> tuple[Tensor, ...]:
    return s.A, s.B


def cubic(factor: float, per_column: float = 0) -> Callable[[int, int], float]:
    return lambda n, k: n * n * (factor * n + per_column * k)
