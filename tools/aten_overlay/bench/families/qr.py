"""The QR family."""

import torch
from torch import linalg

from .. import ratios, systems
from ..op import Op, cubic, matrix

OPS = {
    "qr": Op(linalg.qr, matrix, ratios.qr, cubic(4 / 3)),
    "geqrf": Op(torch.geqrf, matrix, ratios.geqrf, cubic(2 / 3)),
    "householder_product": Op(
        linalg.householder_product,
        lambda s: (s.A, systems.unit_tau(s.A)),
        ratios.householder_product,
        cubic(2 / 3),
    ),
    "ormqr": Op(
        torch.ormqr, lambda s: (s.A, systems.unit_tau(s.A), s.B), ratios.ormqr, cubic(0, 1)
    ),
}
