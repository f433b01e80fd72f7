"""Turns the overlay's routes on and off, for the whole process."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import OverlayError
from .toolchain import COMPILING

_lock = threading.RLock()


def _renew_lock() -> None:
    """A forked child lacks the thread that may have held the lock."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def import_torch() -> Any:
    try:
        import torch
    except ModuleNotFoundError as error:
        raise OverlayError(
            f"the drop-in needs torch 2.6 or later ({error}). Install it: pip install torch"
        ) from error
    return torch


def _locked() -> "threading.RLock":
    """Importing torch may itself turn the routes on, so that comes before the lock is taken."""
    import_torch()
    return _lock


def _factors_the_transpose() -> list[bool]:
    """Asks this torch's solve, det and slogdet whether they factor A^T: releases differ."""
    torch = import_torch()
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes(), torch._C._DisableFuncTorch():
        A = torch.tensor([[4.0, 2.0], [1.0, 3.0]], dtype=torch.float64, device="cpu")
        factors = [
            torch.ops.aten._linalg_solve_ex(A, A)[1],
            torch.ops.aten._linalg_det(A)[1],
            torch.ops.aten._linalg_slogdet(A)[2],
        ]
        return [bool(LU[0, 1] == A[1, 0]) for LU in factors]


class _DropIn:
    """A stock torch: the routes are dispatcher registrations from a compiled library."""

    def __init__(self) -> None:
        # This comes late, since it needs POSIX, and every `import torch` imports this module.
        from .cache import library_for_this_machine
        from .cuda import CudaKernels

        self.library = library_for_this_machine()
        try:
            import_torch().ops.load_library(str(self.library))
        except OSError as error:
            raise OverlayError(
                f"{self.library} does not load: {error.__cause__ or error}"
            ) from error
        self.cuda = CudaKernels(self.library)
        self.transposes = _factors_the_transpose()
        self.on = False

    def hook_arguments(self) -> list[bool]:
        return [*self.transposes, self.cuda.expected]

    def turn(self, on: bool) -> None:
        from . import tracing

        hooks = import_torch().ops.aten_overlay
        if on:
            arguments = self.hook_arguments()
            # The compiler is told first, so that it never takes a graph of ours for stock's.
            tracing.turn(True, self.cuda.expected)
            try:
                hooks.install(*arguments)
            except Exception:
                tracing.turn(False)
                raise
        else:
            hooks.uninstall()
            tracing.turn(False)
        self.on = on
        self.cuda.turn(on)


class _BuiltIn:
    """A wheel built from the series: the routes are there, and on, from the start."""

    def __init__(self) -> None:
        self.on = True

    def turn(self, on: bool) -> None:
        import_torch().ops.batched_linalg.set_policy("auto" if on else "stock")
        self.on = on


@functools.cache
def _built_in() -> bool:
    """Asked before the drop-in's library is loaded, as that defines the same ops."""
    return hasattr(import_torch().ops.batched_linalg, "set_policy")


@functools.cache
def _backend() -> _DropIn | _BuiltIn:
    return _BuiltIn() if _built_in() else _DropIn()


def _turn(on: bool) -> bool:
    """Returns the state before."""
    if COMPILING in os.environ:
        return False
    with _locked():
        before = is_enabled()
        if on != before:
            _backend().turn(on)
        return before


def load_library() -> None:
    """Makes the ops in torch.ops.batched_linalg available, and changes none of torch's own."""
    with _locked():
        _backend()


def prepare_hooks() -> None:
    """Loads and registers the drop-in's hooks, and leaves the switch as it is."""
    with _locked():
        if isinstance(backend := _backend(), _DropIn):
            import_torch().ops.aten_overlay.prepare(*backend.hook_arguments())


def is_enabled() -> bool:
    """Whether torch.linalg takes the overlay's routes now."""
    with _locked():
        return _backend().on if _backend.cache_info().currsize else _built_in()


def enable() -> None:
    """Sends torch.linalg through the overlay's routes. The first call on a machine compiles."""
    _turn(True)
    if _built_in():
        print(
            f"aten-overlay: the kernels are built in to torch {import_torch().__version__}",
            file=sys.stderr,
        )


def enable_quietly(report_to: str | None = None) -> None:
    """As enable(). The drop-in then keeps its totals in the folder `report_to`, if one is given."""
    _turn(True)
    if report_to and is_enabled() and not _built_in():
        from . import report, tracing

        import_torch().ops.aten_overlay.report_to(report_to)
        if report.add_region not in (observers := tracing.fusion().runtime.observers):
            observers.append(report.add_region)


def disable() -> None:
    """Restores stock torch.linalg."""
    _turn(False)


@contextmanager
def enabled(on: bool = True) -> Iterator[None]:
    """Turns the routes on (or off) for a block, then restores what was there before."""
    before = _turn(on)
    try:
        yield
    finally:
        _turn(before)


@contextmanager
def forced(route: str) -> Iterator[None]:
    """Enables the routes for a block, and overrides the thresholds: for tests and benchmarks.

    "lanes" and "tiled" take those kernels wherever they can run, and "lapack" takes neither.
    """
    with enabled():
        set_policy = import_torch().ops.batched_linalg.set_policy
        before = set_policy(route)
        try:
            yield
        finally:
            set_policy(before)


def route_counts() -> dict[str, int]:
    """How many calls have taken each route in this process, under keys such as "solve.lanes"."""
    controls = import_torch().ops.batched_linalg
    counts = dict(controls.route_counts()) if hasattr(controls, "route_counts") else {}
    if regions := sys.modules.get("torch.linalg._fusion.runtime"):
        counts.update(regions.counts)
    return counts
