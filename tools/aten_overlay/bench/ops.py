"""The benchmarked ops: their inputs, their least work, and a check of their results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, linalg

WORST_RATIO = 30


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


def _wide(x: Tensor) -> Tensor:
    return x.cpu().to(torch.complex128 if x.is_complex() else torch.float64)


def _norm(x: Tensor) -> Tensor:
    return _wide(x).abs().sum(-2).amax(-1)


def _eps(x: Tensor) -> float:
    return float(torch.finfo(x.dtype).eps) / 2


def _lu_ratio(s: System, result: Any) -> Tensor:
    P, L, U = map(_wide, result)
    return _norm(P @ L @ U - _wide(s.A)) / (s.A.shape[-1] * _norm(s.A) * _eps(s.A))


def _lu_factor_ratio(s: System, result: Any) -> Tensor:
    return _lu_ratio(s, torch.lu_unpack(*result))


def _solve_ratio(s: System, X: Tensor) -> Tensor:
    return _norm(_wide(s.B) - _wide(s.A) @ _wide(X)) / (_norm(s.A) * _norm(X) * _eps(X))


def _inv_ratio(s: System, X: Tensor) -> Tensor:
    n = X.shape[-1]
    return _norm(torch.eye(n) - _wide(s.A) @ _wide(X)) / (n * _norm(s.A) * _norm(X) * _eps(X))


def _slogdet_ratio(s: System, result: Any) -> Tensor:
    """The determinant's relative error, over what its condition and a rounded logarithm allow."""
    A = _wide(s.A)
    sign, logabsdet = linalg.slogdet(A)
    error = (_wide(result[0]) / sign * (_wide(result[1]) - logabsdet).exp() - 1).abs()
    allowed = A.shape[-1] * _norm(A) * _norm(linalg.inv(A)) + logabsdet.abs()
    return error / (allowed * _eps(s.A))


def _det_ratio(s: System, det: Tensor) -> Tensor:
    ratio = _slogdet_ratio(s, (_wide(det).sgn(), _wide(det).abs().log()))
    # A product of n pivots may overflow on its way, even if it would end in range.
    overflows = linalg.det(_wide(s.A)).abs() > torch.finfo(det.dtype).max / 1e6
    return ratio.masked_fill(overflows, 0)


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    arguments: Callable[[System], tuple[Tensor, ...]]
    # The error of each matrix's result, as one of LAPACK's test ratios.
    ratio: Callable[[System, Any], Tensor]
    # Multiply-adds for a matrix of side n with k right-hand sides.
    fmas: Callable[[int, int], float]


def _matrix(s: System) -> tuple[Tensor, ...]:
    return (s.A,)


OPS = {
    "lu_factor": Op(linalg.lu_factor, _matrix, _lu_factor_ratio, lambda n, k: n**3 / 3),
    "lu": Op(linalg.lu, _matrix, _lu_ratio, lambda n, k: n**3 / 3),
    "lu_solve": Op(
        linalg.lu_solve,
        lambda s: (*linalg.lu_factor(s.A), s.B),
        _solve_ratio,
        lambda n, k: n * n * k,
    ),
    "solve": Op(linalg.solve, lambda s: (s.A, s.B), _solve_ratio, lambda n, k: n * n * (n / 3 + k)),
    "inv": Op(linalg.inv, _matrix, _inv_ratio, lambda n, k: n**3),
    "det": Op(linalg.det, _matrix, _det_ratio, lambda n, k: n**3 / 3),
    "slogdet": Op(linalg.slogdet, _matrix, _slogdet_ratio, lambda n, k: n**3 / 3),
}


def tensors_of(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def worst_ratio(op: Op, system: System, result: Any) -> float:
    """Over up to 256 matrices, spread from the batch's first to its last. NaN stays NaN."""
    batch = len(system.A)
    picks = torch.linspace(0, batch - 1, min(batch, 256), dtype=torch.float64).long()
    parts = [torch.as_tensor(part)[picks] for part in tensors_of(result)]
    sample = System(system.A[picks], system.B[picks])
    return float(op.ratio(sample, parts if len(parts) > 1 else parts[0]).max())
