"""Fits the costs by which ops are routed, and says what the declared ones lose.

See Note [The cost model] in routing/CostModel.h.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import geometric_mean

import torch

from .. import Step, explain, forced
from .measure import Case, prepare, stock
from .timing import Contender, interleaved

SIZE_TIERS = (4, 8, 16, 24, 32, 48, 64)
# One past a multiple of the lane count is the worst case: the last group is nearly empty.
BATCHES = (1, 2, 3, 5, 9, 17, 33, 129, 1025)
MOST_ENTRIES = 200_000
# Room for machines on which LAPACK does better than on the one that measures.
MARGIN = 1.15
COSTS = [round(0.2 * 1.15**step, 2) for step in range(36)]


@dataclass(frozen=True)
class Sample:
    """One call that lanes can take. `op`, `rows` and `cols` are as the router sees them."""

    case: Case
    op: str
    rows: int
    cols: int
    lanes_seconds: float
    other_seconds: float
    routed_to_lanes: bool

    def takes_lanes(self, cost: float) -> bool:
        dtype = getattr(torch, self.case.dtype)
        least = torch.ops.batched_linalg.smallest_batch(self.op, cost, dtype, self.rows, self.cols)
        return bool(self.case.batch >= least)

    def loss(self, in_lanes: bool, margin: float = 1) -> float:
        """The time of that choice, over the time of the better one."""
        lanes = self.lanes_seconds * margin
        return (lanes if in_lanes else self.other_seconds) / min(lanes, self.other_seconds)


def _own_step(case: Case, call: Callable[[], object]) -> Step:
    """A gradient's step comes after that of its op."""
    steps = explain(call).steps
    return next((step for step in steps if step.op == case.op), steps[0])


def sample(case: Case, rounds: int) -> Sample | None:
    """Times lanes against LAPACK on threads and the op's own kernel, whichever is faster."""
    _, call = prepare(case)
    with forced("lanes"):
        step = _own_step(case, call)
    sides = re.search(r"(\d+)x(\d+)", step.reason)
    if step.route != "lanes" or not sides:
        return None
    with forced("auto"):
        routed = _own_step(case, call).route == "lanes"
    routes = {
        name: Contender(call, functools.partial(forced, name)) for name in ("lanes", "lapack")
    }
    seconds = interleaved({**routes, "stock": Contender(call, stock)}, rounds, case.device)
    lanes = seconds.pop("lanes")
    return Sample(case, step.op, int(sides[1]), int(sides[2]), lanes, min(seconds.values()), routed)


def fit(samples: Sequence[Sample]) -> float:
    """The cost that loses least. Of several that are as good, it is the one in the middle."""
    losses = [sum(math.log(s.loss(s.takes_lanes(c), MARGIN)) for s in samples) for c in COSTS]
    best = [cost for cost, loss in zip(COSTS, losses, strict=True) if loss == min(losses)]
    return best[len(best) // 2]


def _mean_loss(samples: Sequence[Sample], in_lanes: Callable[[Sample], bool]) -> float:
    return geometric_mean(s.loss(in_lanes(s)) for s in samples)


def _row(op: str, kind: str, samples: Sequence[Sample]) -> str:
    cost = fit(samples)
    fitted = _mean_loss(samples, lambda s: s.takes_lanes(cost))
    declared = _mean_loss(samples, lambda s: s.routed_to_lanes)
    return f"| {op} | {kind} | {len(samples)} | {cost} | {fitted:.3f} | {declared:.3f} |"


def table(
    ops: Sequence[str],
    dtypes: Sequence[str],
    rounds: int,
    sizes: Sequence[int] = SIZE_TIERS,
    rhs: int = 1,
) -> Iterator[str]:
    """A loss is the time as routed over that of the best route, as a geometric mean."""
    yield "| op | dtypes | calls | fitted cost | its loss | loss as declared |"
    yield "|---|---|--:|--:|--:|--:|"
    for op, kind in product(ops, ("real", "complex")):
        cases = [
            Case(op, dtype, n, batch, rhs)
            for dtype, n, batch in product(dtypes, sizes, BATCHES)
            if ("complex" in dtype) == (kind == "complex")
            and batch * n * max(n, rhs) <= MOST_ENTRIES
        ]
        if samples := [found for case in cases if (found := sample(case, rounds))]:
            yield _row(op, kind, samples)
