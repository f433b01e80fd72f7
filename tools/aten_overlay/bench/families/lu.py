"""The LU family."""

from torch import linalg

from .. import ratios
from ..op import Op, both, cubic, matrix

OPS = {
    "lu_factor": Op(linalg.lu_factor, matrix, ratios.lu_factor, cubic(1 / 3)),
    "lu": Op(linalg.lu, matrix, ratios.lu, cubic(1 / 3)),
    "lu_solve": Op(
        linalg.lu_solve, lambda s: (*linalg.lu_factor(s.A), s.B), ratios.solve, cubic(0, 1)
    ),
    "solve": Op(linalg.solve, both, ratios.solve, cubic(1 / 3, 1)),
    "inv": Op(linalg.inv, matrix, ratios.inv, cubic(1)),
    "det": Op(linalg.det, matrix, ratios.det, cubic(1 / 3)),
    "slogdet": Op(linalg.slogdet, matrix, ratios.slogdet, cubic(1 / 3)),
}
