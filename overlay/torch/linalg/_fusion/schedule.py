"""Puts the terms of a program in the order in which they are computed."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from .program import Program

CALLS = ("function", "step")
# After an operation, about this many others can start before its result is there.
DELAYS = {"div": 24, "sqrt": 30, "fma": 8, "mul": 6, "add": 4, "sub": 4}


def schedule(program: Program, roots: Sequence[int]) -> list[int]:
    """Goes depth first, to spare registers, but takes up later terms while one has to wait."""
    terms = program.terms
    # A call loses all registers, so the calls come first, with only what they need.
    calls = sorted(x for x in program.needed_for(roots) if terms[x].op in CALLS)
    depth_first = program.needed_for([*calls, *roots])
    users, missing = defaultdict(list), {}
    for rank, x in enumerate(depth_first):
        missing[x] = len(terms[x].args)
        for arg in terms[x].args:
            users[arg].append((rank, x))
    ready = [(rank, x) for rank, x in enumerate(depth_first) if not missing[x]]
    running: list[tuple[int, int]] = []
    order: list[int] = []
    now = 0
    while ready or running:
        if ready:
            _, x = heapq.heappop(ready)
            order.append(x)
            op, args, _ = terms[x]
            is_free = not args or op in (*CALLS, "result")
            now += not is_free
            heapq.heappush(running, (now + (0 if is_free else DELAYS.get(op, 2)), x))
        else:
            now = running[0][0]
        while running and running[0][0] <= now:
            for rank, user in users[heapq.heappop(running)[1]]:
                missing[user] -= 1
                if not missing[user]:
                    heapq.heappush(ready, (rank, user))
    return order
