"""Products."""

import torch

from .. import ratios, systems
from ..op import Op, both, cubic

OPS = {
    "bmm": Op(torch.bmm, both, ratios.product, cubic(1), systems.square_pair),
    "baddbmm": Op(
        torch.baddbmm,
        lambda s: (s.A, s.A, s.B),
        lambda s, C: ratios.product(s, C, s.A.cpu()),
        cubic(1),
        systems.square_pair,
    ),
}
