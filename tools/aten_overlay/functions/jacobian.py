"""The Jacobian of a function of the values, under any transform of the call around it."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.eager_transforms import _vjp_with_argnums
from torch.autograd import forward_ad
from torch.autograd.graph import saved_tensors_hooks

Map = Callable[[Tensor], Tensor]

# This is torch.func.vjp without its refusal to run inside a checkpoint.
_vjp = inspect.unwrap(_vjp_with_argnums)


def may_be_differentiated(x: Tensor) -> bool:
    if forward_ad._current_level >= 0:
        return True
    if torch.compiler.is_compiling():
        return bool(x.requires_grad or torch._C._are_functorch_transforms_active())
    while _functorch.is_batchedtensor(x):
        x = _functorch.get_unwrapped(x)
    return bool(x.requires_grad or _functorch.is_functorch_wrapped_tensor(x))


def _value_and_pullback(f: Map, x: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor]]]:
    if torch.compiler.is_compiling():
        y, pull = _vjp(f, x)
        return y, pull
    # This small graph is used at once, so a checkpoint must not drop what it saves.
    allows_hooks = torch._C._autograd._saved_tensors_hooks_is_enabled()
    with saved_tensors_hooks(Tensor.detach, lambda saved: saved) if allows_hooks else nullcontext():
        if torch._C._are_functorch_transforms_active():
            y, pull = _vjp(f, x)
            return y, pull
        # Unlike torch.func, plain autograd takes every autograd.Function that f may call.
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            # The sum lets f be a constant.
            y = f(x) + 0 * x
        return y, lambda unit: torch.autograd.grad(y, x, unit)


def value_and_jacobian(f: Map, x: Tensor) -> tuple[Tensor, Tensor]:
    """Both are constants. Entry (i, ..., j) is the derivative of f(x)[..., i] by x[..., j]."""
    n = x.size(-1)
    units = torch.eye(n, dtype=x.dtype, device=x.device).view(n, *[1] * (x.dim() - 1), n)
    y, pull = _value_and_pullback(f, x)
    with torch.no_grad():
        (rows,) = torch.vmap(pull)(units.expand(n, *x.shape))
    return y.detach(), rows.detach()
