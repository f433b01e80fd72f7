"""The derivatives of the matrix equations. Each solves a linear equation of the same kind."""

from typing import Any

import torch
from torch import Tensor, linalg

from .kernel import Kernel
from .spectrum import hermitian_part, saved_for_backward, saved_for_jvp

DOUBLE_OF = {torch.float32: torch.float64, torch.complex64: torch.complex128}
# A solution with this relative error rounds to single precision as the exact one does.
SINGLE_RTOL = 1e-9


class Sylvester(Kernel):
    op = "solve_sylvester"
    ranks = (2, 2, 2)

    @staticmethod
    def backward(ctx: Any, gX: Tensor) -> tuple[Tensor, ...]:
        with saved_for_backward(ctx) as (A, B, _, X):
            gC = Sylvester.run(B, A, gX.mH).mH
            return -gC @ X.mH, -X.mH @ gC, gC

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, dB: Tensor, dC: Tensor) -> Any:
        with saved_for_jvp(ctx) as (A, B, _, X):
            return Sylvester.run(A, B, dC - dA @ X - X @ dB)


class Lyapunov(Kernel):
    op = "solve_discrete_lyapunov"
    ranks = (2, 2)

    @staticmethod
    def backward(ctx: Any, gX: Tensor) -> tuple[Tensor, ...]:
        with saved_for_backward(ctx) as (A, _, X):
            gQ = Lyapunov.run(A.mH, gX)
            return gQ @ A @ X.mH + gQ.mH @ A @ X, gQ

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, dQ: Tensor) -> Any:
        with saved_for_jvp(ctx) as (A, _, X):
            return Lyapunov.run(A, dQ + dA @ X @ A.mH + A @ X @ dA.mH)


def _feedback(A: Tensor, B: Tensor, R: Tensor, X: Tensor) -> tuple[Tensor, Tensor]:
    """The gain K, and the closed loop A - B K."""
    reach = B.mH @ X
    K = linalg.solve(hermitian_part(R) + reach @ B, reach @ A)
    return K, A - B @ K


class Riccati(Kernel):
    """With the closed loop F, X = F^H X F + K^H R K + Q. The gain K makes that stationary."""

    op = "solve_discrete_are"
    ranks = (2, 2, 2, 2)

    @classmethod
    def run(cls, *arguments: Any) -> Any:
        """The casts stay outside, since the derivative needs X in double precision too."""
        *system, rtol = arguments
        kinds = {(x.dtype, x.device) if isinstance(x, Tensor) else None for x in system}
        kind = kinds.pop()
        if kinds or kind is None or kind[0] not in DOUBLE_OF:
            return super().run(*arguments)
        dtype, device = kind
        # Apple's GPUs have no double precision.
        host = torch.device("cpu") if device.type == "mps" else device
        X = super().run(*(x.to(host).to(DOUBLE_OF[dtype]) for x in system), max(rtol, SINGLE_RTOL))
        return X.to(dtype).to(device)

    @staticmethod
    def backward(ctx: Any, gX: Tensor) -> tuple[Tensor | None, ...]:
        with saved_for_backward(ctx) as (A, B, _, R, X):
            K, F = _feedback(A, B, R, X)
            gQ = Lyapunov.run(F, hermitian_part(gX))
            gA = 2 * X @ F @ gQ
            return gA, -gA @ K.mH, gQ, K @ gQ @ K.mH, None

    @staticmethod
    def jvp(ctx: Any, dA: Tensor, dB: Tensor, dQ: Tensor, dR: Tensor, _rtol: None) -> Any:
        with saved_for_jvp(ctx) as (A, B, _, R, X):
            K, F = _feedback(A, B, R, X)
            change = dQ + K.mH @ dR @ K + 2 * F.mH @ X @ (dA - dB @ K)
            return Lyapunov.run(F.mH, hermitian_part(change))
