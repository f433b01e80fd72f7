"""Finds the batch from which lanes win: the rows of BatchedThresholds.h."""

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .. import forced
from .measure import Case, prepare, stock
from .timing import Contender, interleaved

SIZE_TIERS = (4, 8, 16, 24, 32, 48, 64)
# One past a multiple of the lane count is the worst case: the last group is nearly empty.
BATCHES = (1, 2, 3, 5, 9, 17, 33, 65, 129, 257, 1025)
MOST_ENTRIES = 300_000
MANY = 128
LARGEST_PRODUCT = 16
# In the order of the table. lu has no row: it takes the route of lu_factor.
_ROW_WORDS = """
    lu_factor lu_solve solve inv det slogdet cholesky cholesky_solve cholesky_inverse
    solve_triangular qr geqrf householder_product ormqr lstsq eigh eigvalsh svd svdvals bmm
"""
NEVER = "kNever"
# Room for machines on which LAPACK does better than on the one that measures.
MARGIN = 1.15


def _lanes_win(case: Case, rounds: int) -> bool:
    """Against LAPACK on threads, and against the op's own kernel, whichever is faster."""
    _, call = prepare(case)
    routes = {
        name: Contender(call, functools.partial(forced, name)) for name in ("lanes", "lapack")
    }
    seconds = interleaved({**routes, "stock": Contender(call, stock)}, rounds, case.device)
    return seconds.pop("lanes") * MARGIN < min(seconds.values())


def smallest_batch(op: str, dtype: str, n: int, rhs: int, rounds: int) -> str:
    """The first batch at which lanes win, as they do at the next and at the largest."""
    batches = [batch for batch in BATCHES if batch * n * max(n, rhs) <= MOST_ENTRIES]

    @functools.cache
    def win(batch: int) -> bool:
        return _lanes_win(Case(op, dtype, n, batch, rhs), rounds)

    # A second try keeps one disturbed measurement from ending the search.
    if not (win(batches[-1]) or win.__wrapped__(batches[-1])):
        return NEVER
    return str(next((a for a, b in pairwise(batches) if win(a) and win(b)), batches[-1]))


def table(ops: Sequence[str], dtypes: Sequence[str], rounds: int) -> Iterator[str]:
    rows = [(op, op, 1) for op in _ROW_WORDS.split() if op in ops]
    for title, op in (("LU", "lu_solve"), ("others", "solve_triangular")):
        rows += [(f"many right-hand sides, {title}", op, MANY)] * (op in ops)
    for title, op, rhs in rows:
        yield f"    {{ // {title}"
        for dtype in dtypes:
            batches: list[str] = []
            for n in SIZE_TIERS:
                lost = NEVER in batches or (op == "bmm" and n > LARGEST_PRODUCT)
                # lstsq is routed by its area, and its matrices here are twice as tall as wide.
                side = math.isqrt(n * n // 2) if op == "lstsq" else n
                batches.append(NEVER if lost else smallest_batch(op, dtype, side, rhs, rounds))
            yield f"      {{{', '.join(batches)}}}, // {dtype}"
        yield "    },"
