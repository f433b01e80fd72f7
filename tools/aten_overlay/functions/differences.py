"""Divided differences of the logarithm and of real powers, without cancellation near ties."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

NO_THIRD_DERIVATIVE = "matrix_logh and matrix_powh have no third derivative"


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


def _beside(exponent: float | Tensor, x: Tensor) -> Any:
    """A tensor has one exponent for each matrix, and x has more dimensions than that."""
    if isinstance(exponent, Tensor):
        return exponent.reshape((*exponent.shape, *[1] * (x.dim() - exponent.dim())))
    return exponent


def _monomial(factor: Any, x: Tensor, power: Any) -> Tensor:
    """A factor of zero gives zero, even where the power is not finite."""
    result: Tensor = factor * x**power
    if isinstance(factor, Tensor):
        return result.masked_fill(factor == 0, 0)
    return result if factor else torch.zeros_like(x)


@dataclass(frozen=True)
class Power:
    exponent: float | Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x.pow(_beside(self.exponent, x))

    def slope(self, low: Tensor, high: Tensor) -> Tensor:
        p, gap = _beside(self.exponent, low), high - low
        growth = p * (gap / low).log1p()
        rise = torch.where(growth.abs() < 1, low**p * growth.expm1(), high**p - low**p)
        return torch.where(gap == 0, _monomial(p, low, p - 1), rise / gap)

    def second_derivative(self, x: Tensor) -> Tensor:
        p = _beside(self.exponent, x)
        return _monomial(p * (p - 1), x, p - 2)


@dataclass(frozen=True)
class TimesLogarithm:
    """The derivative of a power by its exponent. At zero it is its limit, as in torch.pow."""

    factor: "Curve"

    @property
    def exponent(self) -> float | Tensor:
        return self.factor.exponent

    def __call__(self, x: Tensor) -> Tensor:
        return self.factor(x).xlogy(x).masked_fill((x == 0) & (_beside(self.exponent, x) == 0), 0)

    def slope(self, low: Tensor, high: Tensor) -> Tensor:
        of_logarithm = self.factor(low) * Logarithm().slope(low, high)
        of_logarithm = of_logarithm.masked_fill((low == 0) & (_beside(self.exponent, low) > 0), 0)
        return of_logarithm + self.factor.slope(low, high).xlogy(high)

    def second_derivative(self, x: Tensor) -> Tensor:
        raise NotImplementedError(NO_THIRD_DERIVATIVE)


Curve = Logarithm | Power | TimesLogarithm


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
    narrow = torch.finfo(values.dtype).eps ** (1 / 3) / (1 + abs(_beside(curve.exponent, slopes)))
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
