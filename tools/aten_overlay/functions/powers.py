"""The logarithm and real powers.

In the basis of the eigenvectors, the derivative multiplies entry (i, j) by the divided difference
of the function between the values i and j. Near a tie that is found from log1p, without
cancellation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor, linalg

from .spectrum import (
    Function,
    compose,
    hermitian_part,
    in_full_precision,
    save,
    weigh,
    without_rounded_negatives,
)

# From the lower and the higher of two values.
Slope = Callable[[Tensor, Tensor], Tensor]


def _log_slope(low: Tensor, high: Tensor) -> Tensor:
    gap = high - low
    rise = torch.where(gap < low, (gap / low).log1p(), high.log() - low.log())
    return torch.where(gap == 0, low.reciprocal(), rise / gap)


def _power_slope(low: Tensor, high: Tensor, exponent: float) -> Tensor:
    gap = high - low
    growth = exponent * (gap / low).log1p()
    rise = torch.where(
        growth.abs() < 1, low**exponent * growth.expm1(), high**exponent - low**exponent
    )
    at_tie = exponent * low ** (exponent - 1) if exponent else torch.zeros_like(low)
    return torch.where(gap == 0, at_tie, rise / gap)


class _Constant(Function):
    """Stands for a tensor that depends on A, but whose derivative is not known."""

    @staticmethod
    def forward(x: Tensor, A: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        """It saves nothing."""

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise NotImplementedError("matrix_logh and matrix_powh have no second derivative")

    jvp = backward


class _OfValues(Function):
    @staticmethod
    def forward(
        A: Tensor,
        values: Tensor,
        vectors: Tensor,
        function: Callable[[Tensor], Tensor],
        slope: Slope,
    ) -> Tensor:
        return compose(function(values), vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs[:3])
        ctx.slope = inputs[4]

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, *_: Any) -> Tensor:
        A, values, vectors = ctx.saved_tensors
        rows, columns = values.unsqueeze(-1), values.unsqueeze(-2)
        slopes = ctx.slope(rows.minimum(columns), rows.maximum(columns))
        return weigh(hermitian_part(dA), _Constant.apply(slopes, A), vectors)

    @staticmethod
    def backward(ctx: Any, gF: Tensor) -> tuple[Tensor | None, ...]:
        # The derivative is its own adjoint.
        return _OfValues.jvp(ctx, gF), None, None, None, None


def logarithm(A: Tensor) -> Tensor:
    with in_full_precision(A) as wide:
        result: Tensor = _OfValues.apply(wide, *linalg.eigh(wide.detach()), torch.log, _log_slope)
    return result.to(A.dtype)


def power(A: Tensor, exponent: float) -> Tensor:
    slope = partial(_power_slope, exponent=exponent)
    with in_full_precision(A) as wide:
        values, vectors = linalg.eigh(wide.detach())
        if not float(exponent).is_integer():
            values = without_rounded_negatives(values)
        result: Tensor = _OfValues.apply(wide, values, vectors, lambda x: x**exponent, slope)
    return result.to(A.dtype)
