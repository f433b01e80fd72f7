"""A function of the user's, applied to the eigenvalues or to the singular values.

The derivative has two parts. The values change, and autograd follows that through f, whose
parameters it reaches too. The vectors turn, which in their own bases weighs each entry by a divided
difference of f. The decomposition itself is never differentiated.
"""

from typing import Any

import torch
from torch import Tensor, linalg

from .jacobian import Map, may_be_differentiated
from .slopes import over_differences, over_sums, survey
from .spectrum import (
    Function,
    compose,
    save,
    saved_for_backward,
    saved_for_jvp,
    widened,
    without_autocast,
    without_derivative,
)

NO_SECOND = "map_eigenvalues and map_singular_values have no second derivative"


def _diagonal_in_bases(M: Tensor, U: Tensor, V: Tensor) -> Tensor:
    return (U.conj() * (M @ V)).sum(-2).real


class _Values(Function):
    """Gives the values of A their derivative, with products that autocast does not round."""

    @staticmethod
    def forward(A: Tensor, values: Tensor, U: Tensor, V: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        save(ctx, output, *inputs[2:])

    @staticmethod
    def backward(ctx: Any, gvalues: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (values, U, V):
            V = without_derivative(V, values, NO_SECOND)
            return (U * gvalues.unsqueeze(-2)) @ V.mH, None, None, None

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, *_: Tensor) -> Tensor:
        with saved_for_jvp(ctx) as (values, U, V):
            return _diagonal_in_bases(dA, U, without_derivative(V, values, NO_SECOND))


def _turn(
    M: Tensor, mapped: Tensor, U: Tensor, V: Tensor, differences: Tensor, sums: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """U^H M V, and the derivative by the vectors in the direction M, which is its own adjoint."""
    MV = M @ V
    P = U.mH @ MV
    inside = (P + P.mH) * without_derivative(differences, mapped, NO_SECOND)
    if sums is not None:
        inside = inside + (P - P.mH) * sums
    turned = U @ inside
    if sums is not None and U.size(-2) > U.size(-1):
        # The left vectors also turn out of their span, each by f / s.
        turned = turned + (MV - U @ P) * (2 * sums.diagonal(0, -2, -1)).unsqueeze(-2)
    return P, turned @ V.mH


class _Recompose(Function):
    """U diag(mapped) V^H. `weights` are halves of the divided differences, if A needs them."""

    @staticmethod
    def forward(
        A: Tensor, mapped: Tensor, values: Tensor, U: Tensor, V: Tensor | None, *weights: Tensor
    ) -> Tensor:
        return compose(mapped, U) if V is None else (U * mapped.unsqueeze(-2)) @ V.mH

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, mapped, values, U, V, *weights = inputs
        save(ctx, mapped, values, U, U if V is None else V, *weights)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, gF: Tensor | None) -> tuple[Tensor | None, ...]:
        gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if gF is None:
            return tuple(gradients)
        with saved_for_backward(ctx) as (mapped, values, U, V, *weights):
            V = without_derivative(V, values, NO_SECOND)
            if ctx.needs_input_grad[0]:
                P, gradients[0] = _turn(gF, mapped, U, V, *weights)
                gradients[1] = P.diagonal(0, -2, -1).real
            else:
                gradients[1] = _diagonal_in_bases(gF, U, V)
        # Compiled autograd cannot add None to the gradient that the values get through f.
        gradients[2] = torch.zeros_like(values)
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, dA: Tensor | None, dmapped: Tensor | None, *_: Any) -> Tensor:
        with saved_for_jvp(ctx) as (mapped, values, U, V, *weights):
            V = without_derivative(V, values, NO_SECOND)
            if dmapped is None:
                dmapped = torch.zeros_like(mapped)
            dF = (U * dmapped.unsqueeze(-2)) @ V.mH
            return dF if dA is None else dF + _turn(dA, mapped, U, V, *weights)[1]


def track_values(A: Tensor, values: Tensor, U: Tensor, V: Tensor) -> Tensor:
    result: Tensor = _Values.apply(A, values, U, V)
    return result


def recompose(*arguments: Tensor | None) -> Tensor:
    result: Tensor = _Recompose.apply(*arguments)
    return result


def _apply(name: str, f: Map, A: Tensor, values: Tensor, U: Tensor, V: Tensor | None) -> Tensor:
    """V is None for a Hermitian A."""
    if not callable(f):
        raise TypeError(f"{name}: expected a function of the values, got {type(f).__name__}")

    def call(x: Tensor) -> Tensor:
        y = f(x.clone())
        if not isinstance(y, Tensor):
            raise TypeError(f"{name}: expected f to return a tensor, got {type(y).__name__}")
        if y.shape != x.shape:
            raise RuntimeError(
                f"{name}: expected f to keep the shape {tuple(x.shape)}, got {tuple(y.shape)}"
            )
        return y

    def of_part(part: Map, mapped: Tensor) -> Tensor:
        weights = []
        if values.numel() == 0:
            weights.append(values.detach().unsqueeze(-1))
        elif may_be_differentiated(values):
            points, jacobian = survey(lambda x: part(call(x)).to(x.dtype), values.detach())
            weights.append(over_differences(points, jacobian) / 2)
            if V is not None:
                weights.append(over_sums(points, jacobian) / 2)
        return recompose(A, part(mapped).to(values.dtype), values, U, V, *weights)

    values = track_values(A, values, U, U if V is None else V)
    mapped = call(values)
    if mapped.is_complex():
        return of_part(torch.real, mapped) + 1j * of_part(torch.imag, mapped)
    return of_part(lambda y: y, mapped)


def _like(result: Tensor, A: Tensor) -> Tensor:
    """A complex f makes the result of a real matrix complex."""
    return result if result.is_complex() and not A.is_complex() else result.to(A.dtype)


def of_eigenvalues(A: Tensor, f: Map) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        values, V = linalg.eigh(wide.detach())
        return _like(_apply("map_eigenvalues", f, wide, values, V, None), A)


def of_singular_values(A: Tensor, f: Map) -> Tensor:
    if A.size(-2) < A.size(-1):
        return of_singular_values(A.mT, f).mT
    with without_autocast(A):
        wide = widened(A)
        U, values, Vh = linalg.svd(wide.detach(), full_matrices=False)
        return _like(_apply("map_singular_values", f, wide, values, U, Vh.mH), A)
