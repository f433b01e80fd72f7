"""The benchmarked ops: their inputs, their least work, and a check of their results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

from . import ratios, systems
from .systems import System

WORST_RATIO = 30


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    arguments: Callable[[System], tuple[Tensor, ...]]
    ratio: ratios.Ratio
    # Multiply-adds for a matrix of side n with k right-hand sides. Those of the iterative ops are
    # Golub and Van Loan's estimates.
    fmas: Callable[[int, int], float]
    # Turns the random system into the op's kind.
    kind: Callable[[System], System] = lambda s: s


def _matrix(s: System) -> tuple[Tensor, ...]:
    return (s.A,)


def _both(s: System) -> tuple[Tensor, ...]:
    return s.A, s.B


def _cubic(factor: float, per_column: float = 0) -> Callable[[int, int], float]:
    return lambda n, k: n * n * (factor * n + per_column * k)


def _lstsq(driver: str | None, kind: Callable[[System], System] = systems.tall) -> Op:
    return Op(
        lambda A, B: linalg.lstsq(A, B, driver=driver).solution,
        _both,
        ratios.lstsq,
        _cubic(5 / 3, 3.5),
        kind,
    )


def _of_singular_values(function: Callable[[Tensor], Tensor]) -> Op:
    return Op(function, _matrix, ratios.values(function), _cubic(4 / 3))


OPS = {
    "lu_factor": Op(linalg.lu_factor, _matrix, ratios.lu_factor, _cubic(1 / 3)),
    "lu": Op(linalg.lu, _matrix, ratios.lu, _cubic(1 / 3)),
    "lu_solve": Op(
        linalg.lu_solve, lambda s: (*linalg.lu_factor(s.A), s.B), ratios.solve, _cubic(0, 1)
    ),
    "solve": Op(linalg.solve, _both, ratios.solve, _cubic(1 / 3, 1)),
    "inv": Op(linalg.inv, _matrix, ratios.inv, _cubic(1)),
    "det": Op(linalg.det, _matrix, ratios.det, _cubic(1 / 3)),
    "slogdet": Op(linalg.slogdet, _matrix, ratios.slogdet, _cubic(1 / 3)),
    "cholesky": Op(
        linalg.cholesky, _matrix, ratios.cholesky, _cubic(1 / 6), systems.positive_definite
    ),
    "cholesky_solve": Op(
        torch.cholesky_solve,
        lambda s: (s.B, linalg.cholesky(s.A).contiguous()),
        ratios.solve,
        _cubic(0, 1),
        systems.positive_definite,
    ),
    "cholesky_inverse": Op(
        torch.cholesky_inverse,
        lambda s: (linalg.cholesky(s.A).contiguous(),),
        ratios.inv,
        _cubic(1 / 3),
        systems.positive_definite,
    ),
    "solve_triangular": Op(
        partial(linalg.solve_triangular, upper=False),
        _both,
        ratios.solve,
        _cubic(0, 0.5),
        systems.lower_triangular,
    ),
    "triangular_solve": Op(
        lambda A, B: torch.triangular_solve(B, A, upper=False),
        _both,
        lambda s, result: ratios.solve(s, result[0]),
        _cubic(0, 0.5),
        systems.lower_triangular,
    ),
    "qr": Op(linalg.qr, _matrix, ratios.qr, _cubic(4 / 3)),
    "geqrf": Op(torch.geqrf, _matrix, ratios.geqrf, _cubic(2 / 3)),
    "householder_product": Op(
        linalg.householder_product,
        lambda s: (s.A, systems.unit_tau(s.A)),
        ratios.householder_product,
        _cubic(2 / 3),
    ),
    "ormqr": Op(
        torch.ormqr, lambda s: (s.A, systems.unit_tau(s.A), s.B), ratios.ormqr, _cubic(0, 1)
    ),
    "lstsq": _lstsq(None),
    "lstsq_deficient": _lstsq(None, systems.deficient),
    "lstsq_gels": _lstsq("gels"),
    "lstsq_gelsd": _lstsq("gelsd"),
    "lstsq_gelss": _lstsq("gelss"),
    "eigh": Op(linalg.eigh, _matrix, ratios.eigh, _cubic(4.5), systems.hermitian),
    "eigvalsh": Op(
        linalg.eigvalsh, _matrix, ratios.values(linalg.eigvalsh), _cubic(2 / 3), systems.hermitian
    ),
    "svd": Op(linalg.svd, _matrix, ratios.svd, _cubic(10.5)),
    "svdvals": _of_singular_values(linalg.svdvals),
    "pinv": Op(linalg.pinv, _matrix, ratios.pinv, _cubic(11.5)),
    "matrix_rank": Op(
        linalg.matrix_rank, _matrix, ratios.values(linalg.matrix_rank), _cubic(8 / 3), systems.tall
    ),
    "cond": Op(linalg.cond, _matrix, ratios.cond, _cubic(4 / 3)),
    "spectral_norm": _of_singular_values(partial(linalg.matrix_norm, ord=2)),
    "nuclear_norm": _of_singular_values(partial(linalg.matrix_norm, ord="nuc")),
    "bmm": Op(torch.bmm, _both, ratios.product, _cubic(1), systems.square_pair),
    "baddbmm": Op(
        torch.baddbmm,
        lambda s: (s.A, s.A, s.B),
        lambda s, C: ratios.product(s, C, s.A.cpu()),
        _cubic(1),
        systems.square_pair,
    ),
}


def tensors_of(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def worst_ratio(op: Op, system: System, result: Any) -> float:
    """Over up to 256 matrices, spread from the batch's first to its last. NaN stays NaN."""
    batch = len(system.A)
    picks = torch.linspace(0, batch - 1, min(batch, 256), dtype=torch.float64).long()
    parts = [torch.as_tensor(part)[picks].cpu() for part in tensors_of(result)]
    sample = System(system.A[picks].cpu(), system.B[picks].cpu())
    return float(op.ratio(sample, parts if len(parts) > 1 else parts[0]).max())
