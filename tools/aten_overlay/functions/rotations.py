"""The derivatives of nearest_rotation.

They are those of a polar factor, where A = R H and the smallest value of H may be negative. They
divide by the sums of two of its values, which are positive wherever R is unique.
"""

from typing import Any

import torch
from torch import Tensor

from .kernel import Kernel
from .roots import Sylvester
from .spectrum import hermitian_part, save, saved_for_backward, saved_for_jvp


class _SkewSylvester(Sylvester):
    """A real skew matrix has no diagonal in any basis, so one value of H may be zero."""

    @staticmethod
    def weights(values: Tensor) -> Tensor:
        diagonal = torch.eye(values.size(-1), dtype=torch.bool, device=values.device)
        return Sylvester.weights(values).masked_fill(diagonal, 0)


def _derivative(E: Tensor, A: Tensor, R: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    """In the direction E. It is its own adjoint."""
    K = R.mT @ E
    turn: Tensor = _SkewSylvester.apply(K - K.mT, hermitian_part(R.mT @ A), values, vectors)
    return R @ (turn - turn.mT) / 2


class NearestRotation(Kernel):
    op = "nearest_rotation"
    ranks = (2,)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[1:])
        save(ctx, *inputs, *output)

    @staticmethod
    def backward(ctx: Any, gR: Tensor, *_: Tensor) -> Tensor:
        with saved_for_backward(ctx) as point:
            return _derivative(gR, *point)

    @staticmethod
    def jvp(ctx: Any, dA: Tensor) -> tuple[Tensor, None, None]:
        with saved_for_jvp(ctx) as point:
            return _derivative(dA, *point), None, None
