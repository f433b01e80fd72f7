"""Gives an op in torch.ops.batched_linalg its derivatives, vmap and 16-bit input.

The op checks, broadcasts and raises by itself: see Note [Functions that ATen lacks].
"""

import functools
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad

from ..dropin.switch import load_library
from .spectrum import Function, save, widened

REDUCED = frozenset({torch.float16, torch.bfloat16})


@functools.cache
def _op(name: str) -> Any:
    load_library()
    return getattr(torch.ops.batched_linalg, name).default._op


class Kernel(Function):
    """A subclass names its op, and defines backward and jvp. Callers use run(), and not apply()."""

    op: ClassVar[str]
    # For each tensor argument, how many dimensions follow its batch. Any options come after those.
    ranks: ClassVar[tuple[int, ...]]

    @classmethod
    def run(cls, *arguments: Any) -> Any:
        """apply() takes longer than the op on a small matrix, so plain calls go around it."""
        is_plain = forward_ad._current_level < 0 and not _are_functorch_transforms_active()
        for x in arguments[: len(cls.ranks)]:
            if not isinstance(x, Tensor):
                raise TypeError(f"{cls.op}: expected a tensor, got {type(x).__name__}")
            if x.dtype in REDUCED:
                return cls._run_in_float32(arguments)
            if x.requires_grad and torch.is_grad_enabled():
                is_plain = False
        return _op(cls.op)(*arguments) if is_plain else cls.apply(*arguments)

    @classmethod
    def _run_in_float32(cls, arguments: tuple[Any, ...]) -> Any:
        """Autocast may have lowered only some of the tensors. The results then stay in float32."""
        dtype, *others = {x.dtype for x in arguments if isinstance(x, Tensor)}

        def rounded(x: Tensor) -> Tensor:
            return x.to(dtype) if x.is_floating_point() and not others else x

        results = cls.run(
            *(widened(x) if isinstance(x, Tensor) and x.dtype in REDUCED else x for x in arguments)
        )
        return tuple(map(rounded, results)) if isinstance(results, tuple) else rounded(results)

    @classmethod
    def forward(cls, *arguments: Any) -> Any:
        return _op(cls.op)(*arguments)

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        count = len(cls.ranks)
        save(ctx, *inputs[:count], *(output if isinstance(output, tuple) else [output]))
        ctx.options = inputs[count:]

    @classmethod
    def vmap(cls, info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Any, int]:
        """The mapped dimension goes in front of the longest batch, and the op broadcasts it."""
        operands = list(zip(arguments, dims, cls.ranks, strict=False))
        depths = [x.dim() - (dim is not None) - rank for x, dim, rank in operands]
        if min(depths) < 0:
            raise RuntimeError(f"{cls.op}: expected tensors of at least {cls.ranks} dimensions")
        tensors = [
            x if dim is None else x.movedim(dim, 0)[:, *[None] * (max(depths) - depth)]
            for (x, dim, _), depth in zip(operands, depths, strict=True)
        ]
        return cls.run(*tensors, *arguments[len(tensors) :]), 0

    def __init_subclass__(cls) -> None:
        def refuse(*_: Any) -> None:
            raise NotImplementedError(f"{cls.op.lstrip('_')} has no derivative")

        for method in ("backward", "jvp"):
            if getattr(cls, method) is getattr(Function, method):
                setattr(cls, method, staticmethod(refuse))
