"""The logarithm and real powers.

In the basis of the eigenvectors, the derivative multiplies entry (i, j) by the divided difference
of the function between the values i and j. The second derivative does likewise with three values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

from .differences import (
    NO_THIRD_DERIVATIVE,
    Curve,
    Logarithm,
    Power,
    TimesLogarithm,
    first_differences,
    second_differences,
)
from .spectrum import (
    Function,
    compose,
    hermitian_part,
    save,
    saved_for_backward,
    saved_for_jvp,
    weigh,
    widened,
    without_autocast,
    without_derivative,
    without_rounded_negatives,
)

# Makes a curve, from the tensor of exponents if there is one. Such a tensor has to be an argument
# of the classes below, where it follows A, its values and its vectors. Those are called the point.
Family = Callable[..., Curve]


def _by_exponent(family: Family) -> Family:
    return lambda exponent: TimesLogarithm(family(exponent))


def _inner(X: Tensor, Y: Tensor) -> Tensor:
    return (X.conj() * Y).real.sum((-2, -1))


def _second_derivative(
    G: Tensor, E: Tensor, family: Family, A: Tensor, values: Tensor, vectors: Tensor, *p: Tensor
) -> Tensor:
    """In the Hermitian directions G and E. One term at a time keeps the memory at that of A."""
    V = without_derivative(vectors, A, NO_THIRD_DERIVATIVE)
    curve = family(*(without_derivative(x, x, NO_THIRD_DERIVATIVE) for x in p))
    G, E = V.mH @ G @ V, V.mH @ E @ V
    half = G.new_zeros(G.shape)
    for k, bends in enumerate(second_differences(curve, values, first_differences(curve, values))):
        half = half + bends * G.narrow(-1, k, 1) * E.narrow(-2, k, 1)
    result: Tensor = V @ (half + half.mH) @ V.mH
    return result


class _OfFamily(Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        first, ctx.family, *others = inputs
        save(ctx, first, *others)
        # The derivative by one argument may not be finite, and has to stay out of the other's.
        ctx.set_materialize_grads(False)


class _Derivative(_OfFamily):
    """In the Hermitian direction E. Both it and its derivative in A are their own adjoints."""

    @staticmethod
    def forward(E: Tensor, family: Family, *point: Tensor) -> Tensor:
        _, values, vectors, *p = point
        return weigh(E, first_differences(family(*p), values), vectors)

    @staticmethod
    def backward(ctx: Any, gY: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        gradients: list[Tensor | None] = [None] * len(needs)
        if gY is not None:
            with saved_for_backward(ctx) as (E, *point):
                gY = hermitian_part(gY)
                if needs[0]:
                    gradients[0] = _Derivative.apply(gY, ctx.family, *point)
                if needs[2]:
                    gradients[2] = _second_derivative(gY, E, ctx.family, *point)
                if any(needs[5:]):
                    slope = _Derivative.apply(E, _by_exponent(ctx.family), *point)
                    gradients[5] = _inner(gY, slope)
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        dE, _, dA, _, _, *dp = tangents
        with saved_for_jvp(ctx) as (E, *point):
            dY = torch.zeros_like(E) if dE is None else _Derivative.apply(dE, ctx.family, *point)
            if dA is not None:
                dY = dY + _second_derivative(hermitian_part(dA), E, ctx.family, *point)
            if dp and dp[0] is not None:
                slope = _Derivative.apply(E, _by_exponent(ctx.family), *point)
                dY = dY + dp[0][..., None, None] * slope
        return dY


class _OfValues(_OfFamily):
    @staticmethod
    def forward(A: Tensor, family: Family, values: Tensor, vectors: Tensor, *p: Tensor) -> Tensor:
        return compose(family(*p)(values), vectors)

    @staticmethod
    def backward(ctx: Any, gF: Tensor | None) -> tuple[Tensor | None, ...]:
        """The derivative in A is its own adjoint."""
        needs = ctx.needs_input_grad
        gradients: list[Tensor | None] = [None] * len(needs)
        if gF is not None:
            with saved_for_backward(ctx) as (A, *others):
                if needs[0]:
                    gradients[0] = _Derivative.apply(hermitian_part(gF), ctx.family, A, *others)
                if any(needs[4:]):
                    gradients[4] = _inner(gF, _OfValues.apply(A, _by_exponent(ctx.family), *others))
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        dA, _, _, _, *dp = tangents
        with saved_for_jvp(ctx) as (A, *others):
            dF = torch.zeros_like(A)
            if dA is not None:
                dF = _Derivative.apply(hermitian_part(dA), ctx.family, A, *others)
            if dp and dp[0] is not None:
                slope = _OfValues.apply(A, _by_exponent(ctx.family), *others)
                dF = dF + dp[0][..., None, None] * slope
        return dF


def logarithm(A: Tensor) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        result: Tensor = _OfValues.apply(wide, Logarithm, *linalg.eigh(wide.detach()))
    return result.to(A.dtype)


def power(A: Tensor, exponent: float | Tensor) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        values, vectors = linalg.eigh(wide.detach())
        result: Tensor
        if isinstance(exponent, Tensor):
            p = exponent.to(values)
            is_whole = (p == p.round()).unsqueeze(-1)
            values = values.where(is_whole, without_rounded_negatives(values, A.dtype))
            batch = values.shape[:-1]
            wide, vectors = (x.expand(*batch, -1, -1) for x in (wide, vectors))
            result = _OfValues.apply(wide, Power, values, vectors, p.expand(batch))
        else:
            if not float(exponent).is_integer():
                values = without_rounded_negatives(values, A.dtype)
            result = _OfValues.apply(wide, partial(Power, exponent), values, vectors)
    return result.to(A.dtype)
