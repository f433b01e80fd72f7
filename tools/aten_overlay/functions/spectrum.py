"""What the matrix functions have in common."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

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


class _Constant(Function):
    @staticmethod
    def forward(x: Tensor, source: Tensor, message: str) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.message = inputs[2]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> NoReturn:
        raise NotImplementedError(ctx.message)

    jvp = backward


def without_derivative(x: Tensor, source: Tensor, message: str) -> Tensor:
    """x depends on `source` in a way that is not known, so differentiating it raises `message`."""
    result: Tensor = _Constant.apply(x, source, message)
    return result


def widened(A: Tensor) -> Tensor:
    return A.to(torch.promote_types(A.dtype, torch.float32))


def without_autocast(A: Tensor) -> AbstractContextManager[Any]:
    """Keeps autocast from rounding the products. A backward pass may run under it too."""
    device = A.device.type
    if device != "meta" and torch.is_autocast_enabled(device):
        manager: AbstractContextManager[Any] = torch.autocast(device, enabled=False)
        return manager
    return nullcontext()


@contextmanager
def saved_for_backward(ctx: Any) -> Iterator[tuple[Tensor, ...]]:
    saved = ctx.saved_tensors
    with without_autocast(saved[0]):
        yield saved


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


def without_rounded_negatives(values: Tensor, stored_as: torch.dtype) -> Tensor:
    """A semidefinite matrix has zeros that rounding moves below zero.

    The values are sorted. Of one that is truly negative, only the sign is kept.
    """
    n, largest, entry = values.size(-1), values[..., -1:], torch.finfo(stored_as)
    noise = largest * (4 * n * torch.finfo(values.dtype).eps)
    if entry.bits == 16:
        # Rounding the entries moves a value by at most eps/2 of the Frobenius norm, and by more if
        # they are subnormal. A multiple of n eps would pass any indefinite matrix of 32 rows.
        norm = (values / largest.clamp_min(entry.tiny)).norm(dim=-1, keepdim=True)
        noise = noise + largest * (2 * entry.eps * norm) + n * entry.tiny * entry.eps
    return values.maximum((values + noise).clamp_max(0))
