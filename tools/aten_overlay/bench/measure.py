"""Measures one row of the table."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import OverlayError, enabled, explain, forced
from .ops import OPS, WORST_RATIO, tensors_of, worst_ratio
from .peers import peer_call
from .systems import System
from .timing import Contender, copy_bandwidth, fma_rate, interleaved, peak_bytes


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    n: int
    batch: int
    rhs: int = 1
    device: str = "cpu"
    # Whether the results go to `out=`, if the op has it.
    out: bool = False


@dataclass(frozen=True)
class Row:
    """Times are nanoseconds a matrix."""

    case: Case
    route: str
    stock_ns: float
    overlay_ns: float
    limit_ns: float
    limited_by: str
    stock_peak_bytes: int
    overlay_peak_bytes: int
    error_ratio: float
    peers_ns: dict[str, float] = field(default_factory=dict)
    stock_error_ratio: float = math.nan

    @property
    def speedup(self) -> float:
        return self.stock_ns / self.overlay_ns

    @property
    def is_loss(self) -> bool:
        return self.speedup < 0.95

    @property
    def times_limit(self) -> float:
        return self.overlay_ns / self.limit_ns


def stock() -> AbstractContextManager[None]:
    return enabled(False)


@functools.lru_cache(maxsize=1)
def _system(batch: int, n: int, rhs: int, dtype: str, device: str) -> System:
    return System.random(batch, n, rhs, getattr(torch, dtype), device)


def prepare(case: Case) -> tuple[System, "functools.partial[Any]"]:
    # Inputs come through the overlay: stock's batched LU can hang after set_num_threads.
    with enabled():
        system = OPS[case.op].kind(_system(case.batch, case.n, case.rhs, case.dtype, case.device))
        return system, functools.partial(OPS[case.op].function, *OPS[case.op].arguments(system))


def checked(name: str, case: Case, system: System, result: Any) -> float:
    # The reference must not come from the kernels that are being checked.
    with forced("lapack"):
        ratio = worst_ratio(OPS[case.op], system, result)
    # Stock's own faults, such as gelsy's stale pivots, show in the table and stop nothing.
    if name != "stock" and not ratio < WORST_RATIO:
        raise OverlayError(
            f"{name} gave a wrong result for {case}: its error ratio is {ratio:.3g}, "
            f"and under {WORST_RATIO} is right"
        )
    return ratio


def _on_host(result: Any) -> list[torch.Tensor]:
    import numpy

    return [torch.from_numpy(numpy.array(part)) for part in tensors_of(result)]


def measure(case: Case, route: str, peers: Sequence[str], rounds: int) -> Row:
    system, call = prepare(case)
    # Torch's own functions have `out=`, and the benchmark's compositions of them do not.
    if case.out and inspect.isbuiltin(call.func):
        with enabled():
            call = functools.partial(call, out=call())
    settings: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "stock": stock,
        "overlay": functools.partial(forced, route),
    }
    contenders, ratios, peaks = {}, {}, {}
    by_hand = OPS[case.op].on_stock
    for name, setting in settings.items():
        own = functools.partial(by_hand, *call.args) if by_hand and name == "stock" else call
        contenders[name] = Contender(own, setting)
        with setting():
            result = own()
            peaks[name] = peak_bytes(own)
        ratios[name] = checked(name, case, system, result)
    traffic = sum(tensor.nbytes for tensor in (*call.args, *tensors_of(result)))
    del result
    with forced(route):
        taken = explain(call).route

    seconds = interleaved(contenders, rounds, case.device)
    # Peers have thread pools of their own, which would spin into each other's turns.
    for peer in peers if case.device == "cpu" else ():
        if found := peer_call(peer, case.op, system):
            peer_function, peer_system = found
            checked(peer, case, peer_system, _on_host(peer_function()))
            seconds |= interleaved({peer: Contender(peer_function)}, rounds, case.device)

    dtype = system.A.dtype
    fmas = case.batch * OPS[case.op].fmas(case.n, case.rhs) * (4 if dtype.is_complex else 1)
    limits = {
        "memory": traffic / copy_bandwidth(traffic, case.device),
        "fma": fmas / fma_rate(dtype.to_real(), case.device),
    }
    limited_by = max(limits, key=limits.__getitem__)
    ns = {name: value / case.batch * 1e9 for name, value in (seconds | limits).items()}
    return Row(
        case,
        taken,
        stock_ns=ns["stock"],
        overlay_ns=ns["overlay"],
        limit_ns=ns[limited_by],
        limited_by=limited_by,
        stock_peak_bytes=peaks["stock"],
        overlay_peak_bytes=peaks["overlay"],
        error_ratio=ratios["overlay"],
        stock_error_ratio=ratios["stock"],
        peers_ns={peer: ns[peer] for peer in peers if peer in ns},
    )
