"""Says which route a call takes, by running it under the router's trace."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from statistics import mean
from typing import Any

from .report import REGION
from .switch import is_enabled
from .tracing import fusion


@dataclass(frozen=True)
class Step:
    """One decision: `route` is one of those in docs/ops.md, such as "lanes" or "stock"."""

    op: str
    route: str
    reason: str

    def __str__(self) -> str:
        return f"{self.op}: {self.route} ({self.reason})"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The decisions of one call, in order, after any fused regions.

    An op left to stock may call others that we take. A step that repeats is printed once, with its
    count.
    """

    steps: tuple[Step, ...]

    @property
    def route(self) -> str:
        """Any fold, or else the first of the overlay's routes that is taken, or "stock"."""
        return self._decisive.route

    @property
    def reason(self) -> str:
        return self._decisive.reason

    @property
    def _decisive(self) -> Step:
        return min(self.steps, key=lambda step: (step.route != "folded", step.route == "stock"))

    def __repr__(self) -> str:
        counts = Counter(self.steps).items()
        return "\n".join(f"{step}" + f", {count:,} times" * (count > 1) for step, count in counts)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The routes that `function(*args, **kwargs)` takes now, and why.

    The call is really made, `out=` included. A singular matrix raises nothing here.
    """
    name = getattr(function, "__name__", repr(function)).removeprefix("linalg_")
    if not is_enabled():
        return Explanation((Step(name, "stock", "the overlay is not enabled"),))
    import torch

    calls: defaultdict[tuple[str, int, str, str], list[int]] = defaultdict(list)
    thread = threading.get_ident()

    def note_region(call: Any) -> None:
        if threading.get_ident() == thread:
            calls[call.route, call.batch, call.ops, call.ending].append(call.nanoseconds)

    observers = fusion().runtime.observers
    observers.append(note_region)
    torch.ops.batched_linalg.start_trace()
    try:
        with suppress(torch.linalg.LinAlgError):
            function(*args, **kwargs)
    finally:
        words = torch.ops.batched_linalg.stop_trace()
        observers.remove(note_region)
    regions = []
    for (route, batch, ops, ending), nanoseconds in calls.items():
        reason = f"a batch of {batch} in {mean(nanoseconds) / 1e6:.2f} ms: {ops}; it {ending}"
        regions += [Step(REGION, route, reason)] * len(nanoseconds)
    steps = (*regions, *(Step(*words[i : i + 3]) for i in range(0, len(words), 3)))
    nothing = Step(name, "stock", "the overlay has no route for this call")
    return Explanation(steps or (nothing,))
