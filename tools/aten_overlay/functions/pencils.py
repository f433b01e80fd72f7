"""The derivatives of generalized_eigh.

In the basis of the vectors V, they are those of eigh for the change dA - dB (L_i + L_j) / 2. The
vectors also shrink by dB / 2, which keeps V^H B V = I. Only the first part divides by gaps.
"""

from typing import Any

import torch
from torch import Tensor, linalg

from .kernel import Kernel
from .spectrum import hermitian_part, save, saved_for_backward, saved_for_jvp


def _means(L: Tensor) -> Tensor:
    return (L.unsqueeze(-1) + L.unsqueeze(-2)) / 2


def _turns(gV: Tensor, reads_values: bool, B: Tensor, L: Tensor, V: Tensor) -> Tensor:
    """What gV gives A, in the basis of V. The rule for ties needs orthonormal vectors."""
    factor = linalg.cholesky_ex(B).L
    Y, gY = factor.mH @ V, linalg.solve_triangular(factor, gV, upper=False)
    gL = torch.zeros_like(L) if reads_values else None
    result: Tensor = Y.mH @ torch.ops.batched_linalg._eigh_backward(gL, gY, L, Y) @ Y
    return result


class GeneralizedEigh(Kernel):
    op = "generalized_eigh"
    ranks = (2, 2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
        save(ctx, inputs[1], *output)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, gL: Tensor | None, gV: Tensor | None) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (B, L, V):
            of_A = (torch.zeros_like(L) if gL is None else gL).diag_embed().to(V.dtype)
            if gV is None:
                of_B = of_A * _means(L)
            else:
                of_A = of_A + _turns(gV, gL is not None, B, L, V)
                of_B = of_A * _means(L) + hermitian_part(V.mH @ gV) / 2
            needs_A, needs_B = ctx.needs_input_grad
            return V @ of_A @ V.mH if needs_A else None, -(V @ of_B @ V.mH) if needs_B else None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, Tensor]:
        with saved_for_jvp(ctx) as (_, L, V):
            dA, dB = (
                torch.zeros_like(V) if x is None else hermitian_part(V.mH @ x @ V) for x in tangents
            )
            change = dA - dB * _means(L)
            eye = torch.eye(L.size(-1), dtype=L.dtype, device=L.device)
            turn = change * (1 - eye) / (L.unsqueeze(-2) - L.unsqueeze(-1) + eye)
            return change.diagonal(0, -2, -1).real.clone(), V @ (turn - dB / 2)
