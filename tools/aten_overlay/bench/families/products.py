"""Products. The thin ones have a long side of 64, or are one matrix for the whole batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import ratios, systems
from ..op import Op, both, cubic
from ..systems import System

LONG = 64


def _product(
    function: Callable[..., Tensor],
    arguments: Callable[[System], tuple[Tensor, ...]],
    fmas: Callable[[int, int], float],
) -> Op:
    return Op(function, arguments, ratios.precise(function, arguments), fmas)


def _thin(s: System) -> Tensor:
    n = s.A.shape[-1]
    return s.A.repeat(1, -(-LONG // n), 1)[:, :LONG].contiguous()


def _shared(s: System) -> Tensor:
    n = s.A.shape[-1]
    return torch.linspace(-1, 1, n * n).view(n, n).to(s.A)


OPS = {
    "bmm": Op(torch.bmm, both, ratios.product, cubic(1), systems.square_pair),
    "baddbmm": Op(
        torch.baddbmm,
        lambda s: (s.A, s.A, s.B),
        lambda s, C: ratios.product(s, C, s.A.cpu()),
        cubic(1),
        systems.square_pair,
    ),
    "bmm_transposed": _product(torch.bmm, lambda s: (s.A, s.A.clone().mT), cubic(1)),
    "bmm_vector": Op(torch.bmm, both, ratios.product, cubic(0, 1)),
    "bmm_tall": _product(torch.bmm, lambda s: (_thin(s), s.A), lambda n, _: LONG * n * n),
    "bmm_gram": _product(torch.bmm, lambda s: (_thin(s).mT, _thin(s)), lambda n, _: LONG * n * n),
    "mm": _product(torch.matmul, lambda s: (s.A, _shared(s)), cubic(1)),
    "matmul": _product(
        torch.matmul,
        lambda s: (s.A[:, None], s.A[:, None].repeat(1, 4, 1, 1)),
        cubic(4),
    ),
}
