"""The Schur form, and the square root and the logarithm of a general matrix.

Along D, the adjoint of such a function's derivative is the derivative along D^H, conjugated and
transposed. That form keeps a negative eigenvalue on its side of the branch cut.
"""

from typing import Any

import torch
from torch import Tensor

from .kernel import Kernel
from .spectrum import saved_for_backward, saved_for_jvp


class Schur(Kernel):
    op = "schur"
    ranks = (2,)


class ComplexSchur(Schur):
    @classmethod
    def run(cls, *arguments: Any) -> Any:
        (A,) = arguments
        if isinstance(A, Tensor) and A.is_floating_point():
            A = A.to(torch.promote_types(A.dtype, torch.complex64))
        return Schur.run(A)


class SquareRoot(Kernel):
    op = "matrix_sqrt"
    ranks = (2,)

    @staticmethod
    def backward(ctx: Any, gX: Tensor) -> Any:
        with saved_for_backward(ctx) as (_, X):
            return _RootDerivative.run(X, gX.mH).mH

    @staticmethod
    def jvp(ctx: Any, dA: Tensor) -> Any:
        with saved_for_jvp(ctx) as (_, X):
            return _RootDerivative.run(X, dA)


class _RootDerivative(Kernel):
    """Y with X Y + Y X = D."""

    op = "_matrix_sqrt_derivative"
    ranks = (2, 2)

    @staticmethod
    def backward(ctx: Any, gY: Tensor) -> tuple[Tensor, Tensor]:
        with saved_for_backward(ctx) as (X, _, Y):
            gD = _RootDerivative.run(X, gY.mH).mH
            return -(gD @ Y.mH + Y.mH @ gD), gD

    @staticmethod
    def jvp(ctx: Any, dX: Tensor, dD: Tensor) -> Any:
        with saved_for_jvp(ctx) as (X, _, Y):
            return _RootDerivative.run(X, dD - dX @ Y - Y @ dX)


class Logarithm(Kernel):
    op = "matrix_log"
    ranks = (2,)

    @staticmethod
    def backward(ctx: Any, gL: Tensor) -> Any:
        with saved_for_backward(ctx) as (A, _):
            return _LogDerivative.run(A, gL.mH).mH

    @staticmethod
    def jvp(ctx: Any, dA: Tensor) -> Any:
        with saved_for_jvp(ctx) as (A, _):
            return _LogDerivative.run(A, dA)


def _repeated(diagonal: Tensor, corner: Tensor) -> Tensor:
    """[[diagonal, corner], [0, diagonal]]"""
    diagonal, corner = torch.broadcast_tensors(diagonal, corner)
    rows = (diagonal, corner), (torch.zeros_like(corner), diagonal)
    return torch.cat([torch.cat(row, -1) for row in rows], -2)


def _second_derivative(A: Tensor, D: Tensor, E: Tensor) -> Tensor:
    """The logarithm of [[A, D], [0, A]] has the derivative along D in its corner."""
    n = A.size(-1)
    if n == 0:
        return A + D + E
    # The corner is linear in D, and loses no digits if D has the size of A.
    size_of_A, size_of_D = (M.detach().abs().amax((-2, -1), keepdim=True) for M in (A, D))
    scale = torch.where(size_of_D > 0, size_of_D / size_of_A, 1)
    whole: Tensor = _LogDerivative.run(_repeated(A, D / scale), _repeated(E, torch.zeros_like(E)))
    return whole[..., :n, n:] * scale


class _LogDerivative(Kernel):
    """The derivative of the logarithm at A along D."""

    op = "_matrix_log_derivative"
    ranks = (2, 2)

    @staticmethod
    def backward(ctx: Any, gY: Tensor) -> tuple[Tensor, Tensor]:
        with saved_for_backward(ctx) as (A, D, _):
            return _second_derivative(A, D, gY.mH).mH, _LogDerivative.run(A, gY.mH).mH

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, dD: Tensor) -> Any:
        with saved_for_jvp(ctx) as (A, D, _):
            return _second_derivative(A, D, dA) + _LogDerivative.run(A, dD)
