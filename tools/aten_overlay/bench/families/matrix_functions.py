"""The matrix functions, against the same thing written with stock's svd or eigh."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, linalg

from ... import functions
from .. import ratios, systems
from ..op import Op, cubic, matrix
from ..systems import System


def _polar(A: Tensor) -> tuple[Tensor, Tensor]:
    U, S, Vh = linalg.svd(A, full_matrices=False)
    return U @ Vh, (Vh.mH * S[..., None, :]) @ Vh


def _hermitian(function: Callable[[Tensor], Tensor], of_values: Callable[[Tensor], Tensor]) -> Op:
    def by_hand(A: Tensor) -> Tensor:
        L, V = linalg.eigh(A)
        result: Tensor = (V * of_values(L)[..., None, :]) @ V.mH
        return result

    def kind(s: System) -> System:
        return systems.hermitian(systems.separated(s))

    ratio = ratios.precise(by_hand, matrix, slack=2)
    return Op(function, matrix, ratio, cubic(5.5), kind, on_stock=by_hand)


OPS = {
    "polar": Op(functions.polar, matrix, ratios.polar, cubic(12.5), on_stock=_polar),
    "matrix_sqrth": _hermitian(functions.matrix_sqrth, torch.sqrt),
    "matrix_logh": _hermitian(functions.matrix_logh, torch.log),
    "matrix_powh": _hermitian(partial(functions.matrix_powh, exponent=-0.5), torch.rsqrt),
}
