"""The eigenvalues and the exponential of general matrices."""

from torch import linalg

from .. import ratios
from ..op import Op, cubic, matrix

OPS = {
    "eig": Op(linalg.eig, matrix, ratios.eig, cubic(14)),
    "eigvals": Op(linalg.eigvals, matrix, ratios.eigvals, cubic(5)),
    "matrix_exp": Op(
        linalg.matrix_exp, matrix, ratios.precise(linalg.matrix_exp, matrix, slack=16), cubic(8)
    ),
}
