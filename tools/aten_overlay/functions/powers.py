"""The logarithm and real powers.

In the basis of the eigenvectors, the derivative multiplies entry (i, j) by the divided difference
of the function between the values i and j. The second derivative does likewise with three values.
"""

from typing import Any

from torch import Tensor, linalg

from .differences import Curve, Logarithm, Power, first_differences, second_differences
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


def _second_derivative(
    curve: Curve, G: Tensor, E: Tensor, A: Tensor, values: Tensor, vectors: Tensor
) -> Tensor:
    """In the Hermitian directions G and E. One term at a time keeps the memory at that of A."""
    V = without_derivative(vectors, A, "matrix_logh and matrix_powh have no third derivative")
    G, E = V.mH @ G @ V, V.mH @ E @ V
    half = G.new_zeros(G.shape)
    for k, bends in enumerate(second_differences(curve, values, first_differences(curve, values))):
        half = half + bends * G.narrow(-1, k, 1) * E.narrow(-2, k, 1)
    result: Tensor = V @ (half + half.mH) @ V.mH
    return result


class _Derivative(Function):
    """In the Hermitian direction E. Both it and its derivative in A are their own adjoints."""

    @staticmethod
    def forward(E: Tensor, A: Tensor, values: Tensor, vectors: Tensor, curve: Curve) -> Tensor:
        return weigh(E, first_differences(curve, values), vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs[:4])
        ctx.curve = inputs[4]

    @staticmethod
    def backward(ctx: Any, gY: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (E, *point):
            gY = hermitian_part(gY)
            gE = _Derivative.apply(gY, *point, ctx.curve) if ctx.needs_input_grad[0] else None
            gA = _second_derivative(ctx.curve, gY, E, *point) if ctx.needs_input_grad[1] else None
        return gE, gA, None, None, None

    @staticmethod
    def jvp(ctx: Any, dE: Tensor, dA: Tensor, *_: Any) -> Tensor:
        with saved_for_jvp(ctx) as (E, *point):
            first: Tensor = _Derivative.apply(dE, *point, ctx.curve)
            return first + _second_derivative(ctx.curve, hermitian_part(dA), E, *point)


class _OfValues(Function):
    @staticmethod
    def forward(A: Tensor, values: Tensor, vectors: Tensor, curve: Curve) -> Tensor:
        return compose(curve(values), vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs[:3])
        ctx.curve = inputs[3]

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, *_: Any) -> Tensor:
        with saved_for_jvp(ctx) as point:
            result: Tensor = _Derivative.apply(hermitian_part(dA), *point, ctx.curve)
        return result

    @staticmethod
    def backward(ctx: Any, gF: Tensor) -> tuple[Tensor | None, ...]:
        """The derivative is its own adjoint."""
        with saved_for_backward(ctx) as point:
            return _Derivative.apply(hermitian_part(gF), *point, ctx.curve), None, None, None


def logarithm(A: Tensor) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        result: Tensor = _OfValues.apply(wide, *linalg.eigh(wide.detach()), Logarithm())
    return result.to(A.dtype)


def power(A: Tensor, exponent: float) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        values, vectors = linalg.eigh(wide.detach())
        if not float(exponent).is_integer():
            values = without_rounded_negatives(values, A.dtype)
        result: Tensor = _OfValues.apply(wide, values, vectors, Power(exponent))
    return result.to(A.dtype)
