"""The ops between the solves. "elementwise" is A + A.mT."""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import ratios
from ..op import Op, cubic, matrix


def _of_matrix(function: Callable[[Tensor], Tensor]) -> Op:
    return Op(function, matrix, ratios.precise(function, matrix), cubic(0, 1))


OPS = {
    "tril": _of_matrix(torch.tril),
    "elementwise": _of_matrix(lambda A: A + A.mT),
    "transposed_copy": _of_matrix(lambda A: A.mT.contiguous()),
    "sum": _of_matrix(lambda A: A.sum(-2)),
}
