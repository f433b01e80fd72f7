"""eigh and svd, and the ops that are made of them."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, linalg

from .. import ratios, systems
from ..op import Op, cubic, matrix


def _of_singular_values(function: Callable[[Tensor], Tensor]) -> Op:
    return Op(function, matrix, ratios.values(function), cubic(4 / 3))


OPS = {
    "eigh": Op(linalg.eigh, matrix, ratios.eigh, cubic(4.5), systems.hermitian),
    "eigvalsh": Op(
        linalg.eigvalsh, matrix, ratios.values(linalg.eigvalsh), cubic(2 / 3), systems.hermitian
    ),
    "svd": Op(linalg.svd, matrix, ratios.svd, cubic(10.5)),
    "svdvals": _of_singular_values(linalg.svdvals),
    "pinv": Op(linalg.pinv, matrix, ratios.pinv, cubic(11.5)),
    "matrix_rank": Op(
        linalg.matrix_rank, matrix, ratios.values(linalg.matrix_rank), cubic(8 / 3), systems.tall
    ),
    "cond": Op(linalg.cond, matrix, ratios.cond, cubic(4 / 3)),
    "spectral_norm": _of_singular_values(partial(linalg.matrix_norm, ord=2)),
    "nuclear_norm": _of_singular_values(partial(linalg.matrix_norm, ord="nuc")),
}
