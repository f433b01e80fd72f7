"""Importing this lets torch.compile keep the drop-in's eigh_ex and svd_ex in one graph.

They are eigh and svd with a flag set, and a graph would keep the op and drop the flag. So the trace
calls the plain op, which brings its derivatives and its rules for vmap and autocast. Below those,
the op is exchanged for one of ours, which sets the flag when the graph runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg
from torch.utils._python_dispatch import TorchDispatchMode

from .ex import run, with_info
from .switch import prepare_hooks

aten = torch.ops.aten

# In inference mode the public op arrives whole.
PLAIN_OPS = (aten._linalg_eigh, aten.linalg_eigh, aten._linalg_svd, aten.linalg_svd)

prepare_hooks()
# An earlier trace has left each op with a note of its kernel, which bypasses our hooks.
for _op in PLAIN_OPS:
    _op.default._dispatch_cache.clear()

_library = torch.library.Library("aten_overlay", "FRAGMENT")


def _define(name: str, option: str, signature: str) -> None:
    """`option` is the one that is passed by position."""

    def kernel(A: Tensor, value: Any, *, check_errors: bool, **options: Any) -> Any:
        return run(name, A, check_errors, **{option: value}, **options)

    def fake(A: Tensor, value: Any, *, check_errors: bool, **options: Any) -> Any:
        results = getattr(linalg, name)(A, value, **options)
        return (*results, A.new_empty(A.shape[:-2], dtype=torch.int32))

    _library.define(f"{name}_ex{signature}", tags=[torch.Tag.flexible_layout])
    _library.impl(f"{name}_ex", kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"aten_overlay::{name}_ex", fake, lib=_library)


# These have the arguments and results of the wheel's ops.
_define("eigh", "UPLO", "(Tensor A, str UPLO, *, bool check_errors) -> (Tensor, Tensor, Tensor)")
_define(
    "svd",
    "full_matrices",
    "(Tensor A, bool full_matrices, *, str? driver, bool check_errors)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
)


class _Exchange(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, ours: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.ours = ours

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in PLAIN_OPS:
            return self.ours(args[0])[:-1]
        return op(*args, **(kwargs or {}))


def _in_stock_ops(name: str, A: Tensor, options: dict[str, Any]) -> list[Tensor]:
    """For an exported graph, which must run without us. It raises if a matrix does not converge."""
    is_bad = ~A.isfinite()
    if name == "eigh":
        is_bad = is_bad.triu() if options["UPLO"].upper() == "U" else is_bad.tril()
    failed = is_bad.any(-1).any(-1, keepdim=True)
    results = getattr(linalg, name)(A.masked_fill(failed[..., None], 0), **options)
    return [
        x.masked_fill(failed[..., None] if x.dim() == A.dim() else failed, torch.nan)
        for x in results
    ]


def trace(name: str, A: Tensor, check_errors: bool, **options: Any) -> tuple[Tensor, ...]:
    # Only torch.export traces ahead of the dispatcher.
    if torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch):
        return with_info(name, _in_stock_ops(name, A, options), check_errors)
    ours = partial(getattr(torch.ops.aten_overlay, f"{name}_ex"), **options)
    # The op checks for errors itself, since some releases drop a check that has no result.
    with _Exchange(partial(ours, check_errors=check_errors)):
        return run(name, A, False, **options)


torch.compiler.allow_in_graph(trace)
