"""The ops between the solves. "elementwise" is A + A.mT, and "reduction" is the Frobenius norm."""

from collections.abc import Callable

import torch
from torch import Tensor, linalg

from .. import ratios
from ..op import Op, cubic, matrix
from ..systems import System


def _of(
    function: Callable[..., Tensor], arguments: Callable[[System], tuple[Tensor, ...]] = matrix
) -> Op:
    return Op(function, arguments, ratios.precise(function, arguments), cubic(0, 1))


def _vectors_of_three(s: System) -> tuple[Tensor, ...]:
    """The first and the last three columns of A, repeated if it has fewer."""
    columns = torch.arange(3, device=s.A.device) % s.A.shape[-1]
    return s.A[..., columns], s.A[..., -1 - columns]


OPS = {
    "tril": _of(torch.tril),
    "elementwise": _of(lambda A: A + A.mT),
    "hermitian_part": _of(lambda A: A + A.mH),
    "times_real": _of(torch.mul, lambda s: (s.A, s.A.real.contiguous())),
    "transposed_copy": _of(lambda A: A.mT.contiguous()),
    "where": _of(lambda A, mask: torch.where(mask, A, 0), lambda s: (s.A, s.A.real > 0)),
    "stack": _of(lambda A: torch.stack([A, A, A], -1)),
    "index": _of(lambda A: A[..., [-1, 0, 0]]),
    "exp_of_diagonal": _of(lambda A: A.diagonal(0, -2, -1).exp()),
    "sum": _of(lambda A: A.sum(-2)),
    "matrix_sum": _of(lambda A: A.sum((-2, -1))),
    "trace": _of(lambda A: A.diagonal(0, -2, -1).sum(-1)),
    "reduction": _of(linalg.matrix_norm),
    "vector_norm": _of(lambda A: linalg.vector_norm(A, dim=-1)),
    "max": _of(lambda A: A.real.max(-1).values),
    "all": _of(lambda A: (A.real > 0).all(-1).to(A.dtype)),
    "cross": _of(linalg.cross, _vectors_of_three),
}
