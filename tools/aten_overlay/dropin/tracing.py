"""Tells a stock torch's compiler what the overlay changes."""

import functools
import importlib
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .toolchain import OVERLAY, current_target

CODE_CACHE = "torch._inductor.codecache"
_on = _with_cuda = False


@functools.cache
def _imported(name: str) -> dict[str, Any]:
    """A file that a wheel has in torch.linalg."""
    return runpy.run_path(str(OVERLAY / "torch/linalg" / name))


@functools.cache
def _sources() -> str:
    return current_target().key


def _extend_keys(code_cache: ModuleType) -> None:
    """Keeps our graphs and stock's apart in the caches on disk.

    Ours have other gradients, and name ops that stock lacks. Every attribute of this class goes
    into the keys of Inductor's and AOTAutograd's caches. The settings that torch offers for this
    hold for one thread, and users overwrite them.
    """
    import torch

    details = code_cache.FxGraphHashDetails
    describe = details.__init__

    @functools.wraps(describe)
    def describe_with_overlay(self: Any, *args: Any, **kwargs: Any) -> None:
        describe(self, *args, **kwargs)
        if _on:
            self.aten_overlay = (_sources(), torch.ops.batched_linalg.policy(), _with_cuda)

    details.__init__ = describe_with_overlay


class _CodeCacheFinder:
    """Waits for Inductor to be imported, which takes seconds that most programs never spend."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != CODE_CACHE:
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        execute = spec.loader.exec_module

        def execute_and_extend(module: ModuleType) -> None:
            execute(module)
            _extend_keys(module)

        spec.loader.exec_module = execute_and_extend
        found: ModuleSpec = spec
        return found


@functools.cache
def _prepare() -> None:
    _imported("_backward_ops.py")
    if CODE_CACHE in sys.modules:
        _extend_keys(importlib.import_module(CODE_CACHE))
    else:
        sys.meta_path.insert(0, _CodeCacheFinder)


def turn(on: bool, with_cuda: bool = False) -> None:
    import torch
    from torch._subclasses.fake_impls import op_implementations_dict as rules

    global _on, _with_cuda
    _prepare()
    _on, _with_cuda = on, with_cuda
    # An earlier trace has left each op with a note of its kernel, which bypasses our hooks.
    for op in tuple(torch._ops.get_cached_ops()):
        op._dispatch_cache.clear()

    # A release that has a rule of its own keeps it.
    lstsq = torch.ops.aten.linalg_lstsq.default
    fake_lstsq = _imported("_lstsq_shapes.py")["fake_lstsq"]
    if on:
        rules.setdefault(lstsq, fake_lstsq)
    elif rules.get(lstsq) is fake_lstsq:
        del rules[lstsq]
