"""Divided differences of the logarithm and of real powers, without cancellation near ties."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Logarithm:
    # Its derivatives are those of this power, but for their factors.
    exponent: float = 0

    def __call__(self, x: Tensor) -> Tensor:
        return x.log()

    def slope(self, low: Tensor, high: Tensor) -> Tensor:
        gap = high - low
        rise = torch.where(gap < low, (gap / low).log1p(), high.log() - low.log())
        return torch.where(gap == 0, low.reciprocal(), rise / gap)

    def second_derivative(self, x: Tensor) -> Tensor:
        return -(x**-2)


@dataclass(frozen=True)
class Power:
    exponent: float

    def __call__(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def slope(self, low: Tensor, high: Tensor) -> Tensor:
        p, gap = self.exponent, high - low
        growth = p * (gap / low).log1p()
        rise = torch.where(growth.abs() < 1, low**p * growth.expm1(), high**p - low**p)
        at_tie = p * low ** (p - 1) if p else torch.zeros_like(low)
        return torch.where(gap == 0, at_tie, rise / gap)

    def second_derivative(self, x: Tensor) -> Tensor:
        p = self.exponent
        return p * (p - 1) * x ** (p - 2) if p not in (0, 1) else torch.zeros_like(x)


Curve = Logarithm | Power


def first_differences(curve: Curve, values: Tensor) -> Tensor:
    """Entry (i, j) is the slope between the values i and j."""
    rows, columns = values.unsqueeze(-1), values.unsqueeze(-2)
    return curve.slope(rows.minimum(columns), rows.maximum(columns))


def second_differences(curve: Curve, values: Tensor, slopes: Tensor) -> Iterator[Tensor]:
    """Entry (i, j) of matrix k is the second difference at the sorted values i, j and k.

    A difference of two slopes is divided by the widest of the three gaps. Where even that is
    narrow, the second derivative at the mean is the more accurate. At the crossing, both keep two
    thirds of the digits.
    """
    narrow = torch.finfo(values.dtype).eps ** (1 / 3) / (1 + abs(curve.exponent))
    index = torch.arange(values.size(-1), device=values.device)
    first, last = index.minimum(index[:, None]), index.maximum(index[:, None])
    for k in range(len(index)):
        low, middle, high = first.clamp_max(k), first.clamp_min(k).minimum(last), last.clamp_min(k)
        lowest, highest = values[..., low], values[..., high]
        gap, mean = highest - lowest, (lowest + values[..., middle] + highest) / 3
        yield torch.where(
            gap <= narrow * mean.abs(),
            curve.second_derivative(mean) / 2,
            (slopes[..., middle, high] - slopes[..., low, middle]) / gap,
        )
