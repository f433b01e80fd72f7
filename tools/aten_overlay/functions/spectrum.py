"""What the matrix functions have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

if TYPE_CHECKING:

    class Function:
        """Each subclass gives its methods arguments of its own, which torch's types forbid."""

        apply: ClassVar[Any]

else:

    class Function(torch.autograd.Function):
        @classmethod
        def vmap(cls, info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Any, int]:
            """A generated rule would hand saved_for_jvp batched tensors, which it cannot unpack.

            Only the first argument is expanded, so work on a shared spectrum is done once.
            """

            def in_front(x: Any, dim: int | None) -> Any:
                if not isinstance(x, Tensor):
                    return x
                return x.unsqueeze(0) if dim is None else x.movedim(dim, 0)

            first, *others = map(in_front, args, dims)
            return cls.apply(first.expand(info.batch_size, *first.shape[1:]), *others), 0


@contextmanager
def in_full_precision(A: Tensor) -> Iterator[Tensor]:
    """Gives A in at least float32, and keeps autocast from rounding the products."""
    wide, device = A.to(torch.promote_types(A.dtype, torch.float32)), A.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        with torch.autocast(device, enabled=False):
            yield wide
    else:
        yield wide


def save(ctx: Any, *tensors: Tensor) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


@contextmanager
def saved_for_jvp(ctx: Any) -> Iterator[list[Tensor]]:
    """Torch turns forward mode off in a jvp, so an outer jacfwd would take its ops for constants.

    This turns it on, and gives the saved tensors without their tangents of the present level.
    """
    with forward_ad._set_fwd_grad_enabled(True):
        yield [forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]


def hermitian_part(M: Tensor) -> Tensor:
    return (M + M.mH) / 2


def compose(values: Tensor, vectors: Tensor) -> Tensor:
    """The sum of two halves is exactly Hermitian, and overflows only if the result does."""
    half = (vectors * (values / 2).unsqueeze(-2)) @ vectors.mH
    return half + half.mH


def weigh(M: Tensor, weights: Tensor, vectors: Tensor) -> Tensor:
    """Multiplies M entry by entry, in the basis of the vectors."""
    return vectors @ (vectors.mH @ M @ vectors * weights) @ vectors.mH


def without_rounded_negatives(values: Tensor) -> Tensor:
    """A semidefinite matrix has zeros that rounding moves below zero.

    The values are sorted. Of one that is truly negative, only the sign is kept.
    """
    noise = values[..., -1:] * (-4 * values.size(-1) * torch.finfo(values.dtype).eps)
    return values.maximum((values - noise).clamp_max(0))
