"""Says which route a call takes, by running it under the router's trace."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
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

    An op left to stock may call others that we take.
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
        return "\n".join(map(str, self.steps))


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The routes that `function(*args, **kwargs)` takes now, and why.

    The call is really made, `out=` included. A singular matrix raises nothing here.
    """
    name = getattr(function, "__name__", repr(function)).removeprefix("linalg_")
    if not is_enabled():
        return Explanation((Step(name, "stock", "the overlay is not enabled"),))
    import torch

    regions, thread = [], threading.get_ident()

    def note_region(call: Any) -> None:
        if threading.get_ident() == thread:
            what = f"a batch of {call.batch} in {call.nanoseconds / 1e6:.2f} ms: {call.ops}"
            regions.append(Step(REGION, call.route, f"{what}; it {call.ending}"))

    observers = fusion().runtime.observers
    observers.append(note_region)
    torch.ops.batched_linalg.start_trace()
    try:
        with suppress(torch.linalg.LinAlgError):
            function(*args, **kwargs)
    finally:
        words = torch.ops.batched_linalg.stop_trace()
        observers.remove(note_region)
    steps = (*regions, *(Step(*words[i : i + 3]) for i in range(0, len(words), 3)))
    nothing = Step(name, "stock", "the overlay has no route for this op on this device")
    return Explanation(steps or (nothing,))
