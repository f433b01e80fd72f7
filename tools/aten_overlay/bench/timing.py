"""Measures time and memory of calls, and the limits of the machine."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch

SAMPLE_SECONDS = 0.002
# A call this slow needs no warming up, and its time is steady after three samples.
SLOW_SECONDS = 0.01


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    # Entered around each sample, outside the clock.
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext


def _seconds(call: Callable[[], Any], repeats: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


def interleaved(
    contenders: Mapping[str, Contender],
    rounds: int,
    device: str,
    slow_samples: int = 3,
    once_above: float = math.inf,
) -> dict[str, float]:
    """The median seconds of a call. Contenders take turns, so that drift hits all alike.

    A call that takes more than `once_above` seconds is made only once.
    """
    repeats, slow, turns = {}, set(), []
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for name, contender in contenders.items():
        with contender.setting():
            first = _seconds(contender.call, 1, device)
            warm = first if first > SAMPLE_SECONDS else _seconds(contender.call, 2, device)
        repeats[name] = max(1, round(SAMPLE_SECONDS / warm))
        if warm > SLOW_SECONDS:
            slow.add(name)
        if first > once_above:
            samples[name].append(first)
        else:
            turns.append((name, contender))
    for _ in range(rounds):
        turns.reverse()
        for name, contender in turns:
            if name in slow and len(samples[name]) == slow_samples:
                continue
            with contender.setting():
                if name not in slow:  # Switching the routes leaves caches cold and threads asleep.
                    _seconds(contender.call, max(1, repeats[name] // 2), device)
                samples[name].append(_seconds(contender.call, repeats[name], device))
    return {name: statistics.median(times) for name, times in samples.items()}


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that the calling thread holds from torch's allocators, results included."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def _best(call: Callable[[], Any], device: str, samples: int) -> float:
    repeats = max(1, round(SAMPLE_SECONDS / _seconds(call, 2, device)))
    return min(_seconds(call, repeats, device) for _ in range(samples))


@functools.cache
def _bandwidth(traffic: int, device: str) -> float:
    source = torch.ones(traffic // 8, device=device)
    target = torch.zeros_like(source)
    return traffic / _best(lambda: target.copy_(source), device, 50)


def copy_bandwidth(traffic: int, device: str) -> float:
    """Bytes read and written a second by a copy of about this size, which fits the same cache."""
    return _bandwidth(1 << max(traffic.bit_length() - 1, 19), device)


@functools.cache
def fma_rate(dtype: torch.dtype, device: str) -> float:
    """Multiply-adds a second, in a matrix product that is large enough to reach the peak."""
    side = 768 if device == "cpu" else 4096
    A = torch.ones(side, side, dtype=dtype, device=device)
    product = torch.empty_like(A)
    return side**3 / _best(lambda: torch.mm(A, A, out=product), device, 200)
