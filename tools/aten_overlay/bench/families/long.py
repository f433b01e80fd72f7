"""Tall matrices of n columns, as in a regression, and their wide mirrors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

from .. import ratios
from ..op import Op, both, matrix
from ..systems import System

LENGTH = 512


def _long(function: Callable[..., Any], ratio: ratios.Ratio, passes: float, wide: bool) -> Op:
    def kind(s: System) -> System:
        batch, n, sides = s.B.shape
        rows, cols = (n, LENGTH) if wide else (LENGTH, n)
        generator = torch.Generator().manual_seed(n)
        A, B = (
            torch.randn(batch, rows, k, dtype=s.A.dtype, generator=generator) for k in (cols, sides)
        )
        return System(A.to(s.A.device), B.to(s.A.device))

    arguments = both if ratio is ratios.long_lstsq else matrix
    return Op(
        function, arguments, ratio, lambda n, k: passes * LENGTH * n * n, kind, lambda n: LENGTH
    )


def _solution(A: Tensor, B: Tensor) -> Tensor:
    solution: Tensor = linalg.lstsq(A, B).solution
    return solution


_svd = partial(linalg.svd, full_matrices=False)

OPS = {
    "qr_tall": _long(linalg.qr, ratios.qr, 2, wide=False),
    "lstsq_tall": _long(_solution, ratios.long_lstsq, 1, wide=False),
    "svd_tall": _long(_svd, ratios.svd, 3, wide=False),
    "pinv_tall": _long(linalg.pinv, ratios.pinv, 4, wide=False),
    "qr_wide": _long(linalg.qr, ratios.qr, 1, wide=True),
    "lstsq_wide": _long(_solution, ratios.long_lstsq, 1, wide=True),
    "svd_wide": _long(_svd, ratios.svd, 3, wide=True),
    "pinv_wide": _long(linalg.pinv, ratios.pinv, 4, wide=True),
}
