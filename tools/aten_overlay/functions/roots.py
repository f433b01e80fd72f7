"""The square root and the polar factors.

Their derivatives solve H X + X H = C, and so does the derivative of that solution. No order of
derivative thus divides by a gap between values. The spectrum of H goes along as a constant.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, linalg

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
    without_rounded_negatives,
)


class Sylvester(Function):
    @staticmethod
    def weights(values: Tensor) -> Tensor:
        """A singular H has no derivative, and the result is then not finite."""
        return (values.unsqueeze(-1) + values.unsqueeze(-2)).reciprocal()

    @classmethod
    def forward(cls, C: Tensor, H: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
        return weigh(C, cls.weights(values), vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        save(ctx, output, *inputs[1:])

    @classmethod
    def backward(cls, ctx: Any, gX: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (X, *root):
            gC = cls.apply(gX, *root)
            return gC, -(gC @ X.mH + X.mH @ gC), None, None

    @classmethod
    def jvp(cls, ctx: Any, dC: Tensor, dH: Tensor, *_: Tensor) -> Tensor:
        with saved_for_jvp(ctx) as (X, *root):
            dX: Tensor = cls.apply(dC - dH @ X - X @ dH, *root)
        return dX


def _solve(C: Tensor, root: Sequence[Tensor]) -> Tensor:
    """`root` is H, its values and its vectors."""
    X: Tensor = Sylvester.apply(C, *root)
    return X


class _SquareRoot(Function):
    @staticmethod
    def forward(A: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
        return compose(values, vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        save(ctx, output, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, gH: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as root:
            return _solve(hermitian_part(gH), root), None, None

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, *_: Tensor) -> Tensor:
        with saved_for_jvp(ctx) as root:
            return _solve(hermitian_part(dA), root)


def _turn(K: Tensor, root: Sequence[Tensor]) -> Tensor:
    """How U turns within its span, where K is U^H dA."""
    Y = _solve(K - K.mH, root)
    return (Y - Y.mH) / 2


def _plus_rest(inside: Tensor, M: Tensor, U: Tensor, root: Sequence[Tensor]) -> Tensor:
    """U inside + (I - U U^H) M inv(H). The second term is zero if U is square."""
    if U.size(-2) == U.size(-1):
        return U @ inside
    twice = U.new_full((U.size(-1),), 2).diag_embed().expand_as(inside)
    return U @ inside + (M - U @ (U.mH @ M)) @ _solve(twice, root)


class _Polar(Function):
    @staticmethod
    def forward(A: Tensor, left: Tensor, values: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        return left @ right.mH, compose(values, right)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
        save(ctx, *output, *inputs[2:])

    @staticmethod
    def backward(ctx: Any, gU: Tensor, gH: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (U, *root):
            gH = hermitian_part(gH)
            inside = _turn(U.mH @ gU - gH @ root[0], root) + gH
            return _plus_rest(inside, gU, U, root), None, None, None

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        with saved_for_jvp(ctx) as (U, *root):
            K = U.mH @ dA
            turn = _turn(K, root)
            return _plus_rest(turn, dA, U, root), hermitian_part(K - turn @ root[0])


def square_root(A: Tensor) -> Tensor:
    with without_autocast(A):
        wide = widened(A)
        values, vectors = linalg.eigh(wide.detach())
        roots = without_rounded_negatives(values, A.dtype).sqrt()
        H: Tensor = _SquareRoot.apply(wide, roots, vectors)
    return H.to(A.dtype)


def _polar_of_tall(A: Tensor) -> tuple[Tensor, Tensor]:
    left, values, adjoint = linalg.svd(A.detach(), full_matrices=False)
    factors: tuple[Tensor, Tensor] = _Polar.apply(A, left, values, adjoint.mH)
    return factors


def _polar_of_wide(A: Tensor) -> tuple[Tensor, Tensor]:
    """H is singular here. As a product it still has derivatives, wherever U has them."""
    U = _polar_of_tall(A.mT)[0].mT
    half = U.mH @ A / 2
    return U, half + half.mH


def polar(A: Tensor) -> tuple[Tensor, Tensor]:
    with without_autocast(A):
        U, H = (_polar_of_wide if A.size(-2) < A.size(-1) else _polar_of_tall)(widened(A))
    return U.to(A.dtype), H.to(A.dtype)


def deliver(results: Sequence[Tensor], out: Sequence[Tensor]) -> list[Tensor]:
    """Torch's own op checks and resizes each tensor, and refuses one that needs a gradient."""
    return [torch.mul(result, 1, out=to) for result, to in zip(results, out, strict=True)]
