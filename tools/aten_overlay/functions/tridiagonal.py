"""The derivatives of solve_tridiagonal, which take O(n) too."""

from typing import Any

import torch
from torch import Tensor

from .kernel import Kernel
from .spectrum import save, saved_for_backward, saved_for_jvp


class Solve(Kernel):
    op = "solve_tridiagonal"
    ranks = (1, 1, 1, 2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        save(ctx, *inputs[:3], output)

    @staticmethod
    def backward(ctx: Any, gX: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (lower, diagonal, upper, X):
            gB = Solve.run(upper.conj(), diagonal.conj(), lower.conj(), gX)

            def of_diagonal(offset: int) -> Tensor:
                """That diagonal of -gB X^H."""
                length = lower.size(-1) if offset else diagonal.size(-1)
                rows = gB.narrow(-2, -length if offset < 0 else 0, length)
                columns = X.narrow(-2, -length if offset > 0 else 0, length)
                return -(rows * columns.conj()).sum(-1)

            wanted = zip((-1, 0, 1), ctx.needs_input_grad, strict=False)
            return *(of_diagonal(offset) if needed else None for offset, needed in wanted), gB

    @staticmethod
    def jvp(ctx: Any, dlower: Tensor, ddiagonal: Tensor, dupper: Tensor, dB: Tensor) -> Tensor:
        with saved_for_jvp(ctx) as (*matrix, X):
            zero = X.new_zeros((*X.shape[:-2], 1, X.size(-1)))
            below = torch.cat([zero, dlower.unsqueeze(-1) * X[..., :-1, :]], -2)
            above = torch.cat([dupper.unsqueeze(-1) * X[..., 1:, :], zero], -2)
            dX: Tensor = Solve.run(*matrix, dB - ddiagonal.unsqueeze(-1) * X - below - above)
            return dX
