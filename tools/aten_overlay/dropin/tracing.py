"""Tells a stock torch's compiler what the overlay changes."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .toolchain import OVERLAY, current_target

_on = _with_cuda = False


@functools.cache
def _imported(name: str) -> Any:
    """A module that a wheel has in torch.linalg."""
    import torch

    if (folder := str(OVERLAY / "torch/linalg")) not in torch.linalg.__path__:
        torch.linalg.__path__.append(folder)
    return importlib.import_module(f"torch.linalg.{name}")


def fusion() -> Any:
    return _imported("_fusion")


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
            policy = torch.ops.batched_linalg.policy()
            self.aten_overlay = (_sources(), policy, _with_cuda, fusion().cache_key())

    details.__init__ = describe_with_overlay


def _fuse_after_passes(post_grad: Any) -> None:
    """Moving constructors is the first pass after the user's own, in every release."""
    move_constructors = post_grad.move_constructors_to_gpu

    @functools.wraps(move_constructors)
    def move_constructors_and_fuse(graph: Any) -> None:
        move_constructors(graph)
        if _on:
            fusion().fuse(graph)

    post_grad.move_constructors_to_gpu = move_constructors_and_fuse


def _mark_before_partition(compile_fx: Any) -> None:
    partition = compile_fx.min_cut_rematerialization_partition

    @functools.wraps(partition)
    def mark_and_partition(module: Any, *args: Any, **kwargs: Any) -> Any:
        if _on:
            fusion().before_partition(module, kwargs["num_fwd_outputs"])
        return partition(module, *args, **kwargs)

    compile_fx.min_cut_rematerialization_partition = mark_and_partition


EXTENSIONS: dict[str, Callable[[ModuleType], None]] = {
    "torch._inductor.codecache": _extend_keys,
    "torch._inductor.fx_passes.post_grad": _fuse_after_passes,
    "torch._inductor.compile_fx": _mark_before_partition,
}


class _InductorFinder:
    """Waits for Inductor to be imported, which takes seconds that most programs never spend."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in EXTENSIONS:
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        execute = spec.loader.exec_module

        def execute_and_extend(module: ModuleType) -> None:
            execute(module)
            EXTENSIONS[name](module)

        spec.loader.exec_module = execute_and_extend
        found: ModuleSpec = spec
        return found


@functools.cache
def _prepare() -> None:
    _imported("_backward_ops")
    for name in EXTENSIONS.keys() & sys.modules.keys():
        EXTENSIONS[name](importlib.import_module(name))
    if EXTENSIONS.keys() - sys.modules.keys():
        sys.meta_path.insert(0, _InductorFinder)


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
    fake_lstsq = _imported("_lstsq_shapes").fake_lstsq
    if on:
        rules.setdefault(lstsq, fake_lstsq)
    elif rules.get(lstsq) is fake_lstsq:
        del rules[lstsq]
