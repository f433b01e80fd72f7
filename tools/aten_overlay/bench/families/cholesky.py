"""The Cholesky family."""

import torch
from torch import linalg

from .. import ratios, systems
from ..op import Op, cubic, matrix

OPS = {
    "cholesky": Op(
        linalg.cholesky, matrix, ratios.cholesky, cubic(1 / 6), systems.positive_definite
    ),
    "cholesky_solve": Op(
        torch.cholesky_solve,
        lambda s: (s.B, linalg.cholesky(s.A).contiguous()),
        ratios.solve,
        cubic(0, 1),
        systems.positive_definite,
    ),
    "cholesky_inverse": Op(
        torch.cholesky_inverse,
        lambda s: (linalg.cholesky(s.A).contiguous(),),
        ratios.inv,
        cubic(1 / 3),
        systems.positive_definite,
    ),
}
