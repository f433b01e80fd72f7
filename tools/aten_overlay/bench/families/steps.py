"""A forward and a backward pass together, under the name of the op's gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

from .. import ratios, systems
from ..op import Op, both, cubic, matrix
from ..systems import System


@dataclass(frozen=True)
class Step:
    forward: Callable[..., Any]

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Every input that can has a gradient. To save time, a result is its own cotangent."""
        copies = [
            x.detach().requires_grad_(x.is_floating_point() or x.is_complex()) for x in inputs
        ]
        leaves = [x for x in copies if x.requires_grad]
        results = self.forward(*copies)
        results = [results] if isinstance(results, Tensor) else results
        results = [x for x in results if x.requires_grad]
        return torch.autograd.grad(results, leaves, [x.detach() for x in results])[0]


def _step(
    function: Callable[..., Any],
    fmas: Callable[[int, int], float],
    arguments: Callable[[System], tuple[Tensor, ...]] = matrix,
    kind: Callable[[System], System] = lambda s: s,
) -> Op:
    step = Step(function)
    ratio = ratios.precise(step, arguments, slack=64)
    return Op(step, arguments, ratio, fmas, lambda s: kind(systems.separated(s)))


OPS = {
    "solve_backward": _step(linalg.solve, cubic(1 / 3, 3), both),
    "inv_backward": _step(linalg.inv, cubic(3)),
    "det_backward": _step(linalg.det, cubic(1)),
    "slogdet_backward": _step(linalg.slogdet, cubic(1)),
    "lu_factor_backward": _step(linalg.lu_factor, cubic(2)),
    "cholesky_backward": _step(linalg.cholesky, cubic(3 / 2), kind=systems.hermitian),
    "cholesky_solve_backward": _step(
        torch.cholesky_solve, cubic(1, 3), lambda s: (s.B, s.A.tril())
    ),
    "solve_triangular_backward": _step(
        partial(linalg.solve_triangular, upper=False), cubic(0, 2), both
    ),
    "qr_backward": _step(linalg.qr, cubic(4)),
    "lstsq_backward": _step(lambda A, B: linalg.lstsq(A, B)[0], cubic(4, 16), both, systems.tall),
    "pinv_backward": _step(linalg.pinv, cubic(18.5)),
    "eigh_backward": _step(linalg.eigh, cubic(7.5), kind=systems.hermitian),
    "svd_backward": _step(partial(linalg.svd, full_matrices=False), cubic(14.5)),
    "matrix_exp_backward": _step(linalg.matrix_exp, cubic(32)),
}
