"""The derivatives of cholesky_update and pivoted_qr, which each keep a factor triangular."""

from typing import Any

import torch
from torch import Tensor, linalg

from .kernel import Kernel
from .spectrum import save, saved_for_backward, saved_for_jvp


def _lower_half(M: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal. This map is its own adjoint."""
    return (M.tril() + M.tril(-1)) / 2


class CholeskyUpdate(Kernel):
    """The new factor N changes by N lower_half(inv(N) dM inv(N)^H), where M is N N^H."""

    op = "cholesky_update"
    ranks = (2, 2)

    @staticmethod
    def backward(ctx: Any, gN: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (L, V, N):
            half = _lower_half(N.mH @ gN)
            left = linalg.solve_triangular(N.mH, half + half.mH, upper=True)
            gM = linalg.solve_triangular(N, left, upper=False, left=False)
            (downdate,) = ctx.options
            return (gM @ L.tril()).tril(), gM @ (-V if downdate else V), None

    @staticmethod
    def jvp(ctx: Any, dL: Tensor, dV: Tensor, _: None) -> Tensor:
        with saved_for_jvp(ctx) as (L, V, N):
            (downdate,) = ctx.options
            half = dL.tril() @ L.tril().mH + dV @ (-V if downdate else V).mH
            left = linalg.solve_triangular(N, half + half.mH, upper=False)
            return N @ _lower_half(linalg.solve_triangular(N.mH, left, upper=True, left=False))


def _take_columns(M: Tensor, order: Tensor) -> Tensor:
    return M.gather(-1, order.unsqueeze(-2).expand(M.shape))


class PivotedQr(Kernel):
    """The order is constant almost everywhere. Q turns by as much as keeps R triangular."""

    op = "pivoted_qr"
    ranks = (2,)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: tuple[Tensor, ...]) -> None:
        save(ctx, *output)

    @staticmethod
    def backward(ctx: Any, gQ: Tensor, gR: Tensor, _: Tensor) -> Tensor:
        with saved_for_backward(ctx) as (Q, R, order):
            k, n = R.shape[-2:]
            gR, inside = gR.triu(), Q.mH @ gQ
            turn = inside - gR @ R.mH
            quotient = Q @ _lower_half(turn - turn.mH)
            if Q.size(-2) > k:
                quotient = quotient + gQ - Q @ inside
            square = R.narrow(-1, 0, k)
            leading = linalg.solve_triangular(square.mH, quotient, upper=False, left=False)
            rest = leading.new_zeros((*leading.shape[:-1], n - k))
            return _take_columns(Q @ gR + torch.cat([leading, rest], -1), order.argsort(-1))

    @staticmethod
    def jvp(ctx: Any, dA: Tensor) -> tuple[Tensor, Tensor, None]:
        with saved_for_jvp(ctx) as (Q, R, order):
            k, dA = R.size(-2), _take_columns(dA, order)
            square, leading = R.narrow(-1, 0, k), dA.narrow(-1, 0, k)
            quotient = linalg.solve_triangular(square, leading, upper=True, left=False)
            inside = Q.mH @ quotient
            half = _lower_half(inside)
            turn = half - half.mH
            dQ = Q @ turn if Q.size(-2) == k else quotient + Q @ (turn - inside)
            return dQ, (Q.mH @ dA - turn @ R).triu(), None
