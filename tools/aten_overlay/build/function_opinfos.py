"""OpInfos, by which upstream's suites also test the package's matrix functions."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.testing import make_tensor
from torch.testing._internal.common_dtype import floating_and_complex_types_and
from torch.testing._internal.opinfo.core import OpInfo, SampleInput

from .. import functions
from ..functions.spectrum import hermitian_part

SQUARE_SHAPES = ((0, 0), (1, 1), (3, 3), (0, 3, 3), (2, 4, 4))
TALL_SHAPES = ((3, 0), (2, 4, 2))
EXPONENTS = (-0.7, 2)


def _near_identity(shape: tuple[int, ...], device: str, dtype: torch.dtype) -> Tensor:
    """Well conditioned. If it is square, its Hermitian part is positive definite."""
    noise = make_tensor(shape, device=device, dtype=dtype, low=-0.15, high=0.15)
    return noise + torch.eye(*shape[-2:], device=device, dtype=dtype)


def _polar_samples(
    op: OpInfo, device: str, dtype: torch.dtype, requires_grad: bool, **_: Any
) -> Iterator[SampleInput]:
    for shape in SQUARE_SHAPES + TALL_SHAPES:
        yield SampleInput(_near_identity(shape, device, dtype).requires_grad_(requires_grad))


def _definite_samples(
    op: OpInfo, device: str, dtype: torch.dtype, requires_grad: bool, **_: Any
) -> Iterator[SampleInput]:
    matrices = [_near_identity(shape, device, dtype) for shape in SQUARE_SHAPES]
    with_tie = torch.tensor([2, 0.5, 2], device=device, dtype=dtype).diag()
    for A in (*matrices, with_tie):
        yield SampleInput(hermitian_part(A).requires_grad_(requires_grad))


def _power_samples(*args: Any, **kwargs: Any) -> Iterator[SampleInput]:
    for exponent in EXPONENTS:
        for sample in _definite_samples(*args, **kwargs):
            yield SampleInput(sample.input, exponent)


def _on_hermitian_part(op: Callable[..., Any], A: Tensor, *args: Any) -> Any:
    """Finite differences move one entry at a time, and the function reads one triangle."""
    # The pin cannot batch the tangents of a conjugate view, such as A.mH.
    return op((A + A.mT.conj_physical()) / 2, *args)


def _opinfo(function: Callable[..., Any], **options: Any) -> OpInfo:
    return OpInfo(
        f"aten_overlay.{function.__name__}",
        op=function,
        dtypes=floating_and_complex_types_and(torch.float16, torch.bfloat16),
        supports_forward_ad=True,
        supports_fwgrad_bwgrad=True,
        **options,
    )


HERMITIAN = {"gradcheck_wrapper": _on_hermitian_part, "supports_out": False}
OPINFOS = [
    _opinfo(functions.polar, sample_inputs_func=_polar_samples),
    _opinfo(functions.matrix_sqrth, sample_inputs_func=_definite_samples, **HERMITIAN),
    _opinfo(functions.matrix_logh, sample_inputs_func=_definite_samples, **HERMITIAN),
    _opinfo(functions.matrix_powh, sample_inputs_func=_power_samples, **HERMITIAN),
]
