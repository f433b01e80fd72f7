"""The benchmark's inputs: a random batch, and the kinds of matrix that are made of it."""

from dataclasses import dataclass

import torch
from torch import Tensor, linalg


@dataclass(frozen=True)
class System:
    """A batch of A X = B."""

    A: Tensor
    B: Tensor

    @staticmethod
    def random(batch: int, n: int, rhs: int, dtype: torch.dtype, device: str) -> "System":
        generator = torch.Generator().manual_seed(n)
        A, B = (torch.randn(batch, n, k, dtype=dtype, generator=generator) for k in (n, rhs))
        # Among millions of random matrices a few are singular once rounded, and solve raises.
        pivots = linalg.lu_factor_ex(A).LU.diagonal(dim1=-2, dim2=-1)
        A[pivots.abs().amin(-1) < 1e-4] = torch.eye(n, dtype=dtype)
        return System(A.to(device), B.to(device))


def hermitian(s: System) -> System:
    return System(s.A + s.A.mH, s.B)


def positive_definite(s: System) -> System:
    return System(s.A @ s.A.mH + torch.eye(s.A.shape[-1], device=s.A.device), s.B)


def lower_triangular(s: System) -> System:
    return System(linalg.cholesky(positive_definite(s).A).contiguous(), s.B)


def tall(s: System) -> System:
    """Twice as many rows as columns."""
    return System(torch.cat([s.A, s.A.flip(-1).mT], -2), torch.cat([s.B, s.B.flip(-2)], -2))


def deficient(s: System) -> System:
    """Tall, and its last column repeats its first."""
    s = tall(s)
    s.A[..., -1] = s.A[..., 0]
    return s


def square_pair(s: System) -> System:
    return System(s.A, s.A.flip(-1).contiguous())


def separated(s: System) -> System:
    """Its eigenvalues and its singular values lie apart, so that gradients are well conditioned."""
    n = s.A.shape[-1]
    ramp = torch.arange(1, n + 1, device=s.A.device) / (n / 2) + 0.5
    return System(s.A / (8 * n * n) + ramp.diag(), s.B)


def unit_tau(H: Tensor) -> Tensor:
    """The factors that make reflectors of the columns below H's diagonal."""
    tau: Tensor = 2 / (1 + H.tril(-1).abs().square().sum(-2))
    return tau.to(H.dtype)
