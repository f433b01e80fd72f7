"""LDL of indefinite matrices, which need pivots of both sizes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

from .. import ratios, systems
from ..op import Op, cubic, matrix
from ..systems import System


def _symmetric(s: System) -> System:
    return System(s.A + s.A.mT, s.B)


def _factor_ratio(s: System, result: Any, hermitian: bool) -> Tensor:
    """The factors have no plain product, so they are judged by a solve in double precision."""
    LD, pivots = result
    precise = torch.promote_types(LD.dtype, torch.float64)
    X = linalg.ldl_solve(LD.to(precise), pivots, s.B.to(precise), hermitian=hermitian)
    return ratios.solve(s, X.to(LD.dtype))


def _factor(hermitian: bool) -> Op:
    return Op(
        partial(linalg.ldl_factor, hermitian=hermitian),
        matrix,
        partial(_factor_ratio, hermitian=hermitian),
        cubic(1 / 6),
        systems.hermitian if hermitian else _symmetric,
    )


def _solve(hermitian: bool) -> Op:
    return Op(
        partial(linalg.ldl_solve, hermitian=hermitian),
        lambda s: (*linalg.ldl_factor(s.A, hermitian=hermitian), s.B),
        ratios.solve,
        cubic(0, 1),
        systems.hermitian if hermitian else _symmetric,
    )


OPS = {
    "ldl_factor": _factor(hermitian=False),
    "ldl_factor_hermitian": _factor(hermitian=True),
    "ldl_solve": _solve(hermitian=False),
    "ldl_solve_hermitian": _solve(hermitian=True),
}
