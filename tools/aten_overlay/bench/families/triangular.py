"""Triangular solves."""

from functools import partial

import torch
from torch import linalg

from .. import ratios, systems
from ..op import Op, both, cubic

OPS = {
    "solve_triangular": Op(
        partial(linalg.solve_triangular, upper=False),
        both,
        ratios.solve,
        cubic(0, 0.5),
        systems.lower_triangular,
    ),
    "triangular_solve": Op(
        lambda A, B: torch.triangular_solve(B, A, upper=False),
        both,
        lambda s, result: ratios.solve(s, result[0]),
        cubic(0, 0.5),
        systems.lower_triangular,
    ),
}
