"""Finds the batch from which lanes win: the rows of BatchedThresholds.h."""

import functools
from collections.abc import Iterator, Sequence

from .. import forced
from .measure import Case, prepare
from .timing import Contender, interleaved

SIZE_TIERS = (4, 8, 16, 24, 32, 48, 64)
# One past a multiple of the lane count is the worst case: the last group is nearly empty.
BATCHES = (1025, 257, 129, 65, 33, 17, 9, 5, 3, 2, 1)
MOST_ENTRIES = 1_100_000
MANY = 128
NEVER = "kNever"
# Room for machines on which LAPACK does better than on the one that measures.
MARGIN = 1.15


def _lanes_win(case: Case, rounds: int) -> bool:
    _, call = prepare(case)
    routes = {
        name: Contender(call, functools.partial(forced, name)) for name in ("lanes", "lapack")
    }
    seconds = interleaved(routes, rounds, case.device)
    return seconds["lanes"] * MARGIN < seconds["lapack"]


def smallest_batch(op: str, dtype: str, n: int, rhs: int, rounds: int) -> str:
    """The batch from which lanes win at every larger one that is tried."""
    smallest = NEVER
    for batch in (batch for batch in BATCHES if batch * n * max(n, rhs) <= MOST_ENTRIES):
        case = Case(op, dtype, n, batch, rhs)
        # A second try keeps one disturbed measurement from ending the search.
        if not (_lanes_win(case, rounds) or _lanes_win(case, rounds)):
            break
        smallest = str(batch)
    return smallest


def table(ops: Sequence[str], dtypes: Sequence[str], rounds: int) -> Iterator[str]:
    # lu has no row: it takes the route of lu_factor.
    rows = [(op, op, 1) for op in ops if op != "lu"] + [("many right-hand sides", "lu_solve", MANY)]
    for title, op, rhs in rows:
        yield f"    {{ // {title}"
        for dtype in dtypes:
            batches: list[str] = []
            for n in SIZE_TIERS:
                lost = NEVER in batches
                batches.append(NEVER if lost else smallest_batch(op, dtype, n, rhs, rounds))
            yield f"      {{{', '.join(batches)}}}, // {dtype}"
        yield "    },"
