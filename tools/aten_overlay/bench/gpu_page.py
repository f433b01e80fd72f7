"""The figures of the manual's page on GPUs, all of them from one run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .. import enabled
from . import rivals, whole
from .measure import Row
from .options import OUT_OF_CACHE, Batch
from .page import speedups
from .timing import Contender, interleaved

SOME = Batch(2048)
COLUMNS = {
    "One, n = 8": ("float32", [8], Batch(1)),
    **{f"n = {n}": ("float32", [n], SOME) for n in (3, 8, 16, 32)},
    "float64, n = 8": ("float64", [8], SOME),
}
LARGE_COLUMNS = {f"n = {n}": ("float32", [n], OUT_OF_CACHE) for n in (3, 8, 16, 32)}
# Stock takes seconds for 64 MB in the other ops, or runs out of memory.
LARGE_CALLS = ("lu_factor", "solve", "inv", "cholesky", "solve_triangular", "bmm")
CALLS = (*LARGE_CALLS, "qr", "eigh", "svd", "matrix_exp")
STEPS = ("solve", "det", "cholesky", "eigh", "svd")
FUNCTION_BATCH, FUNCTION_SIDES = 65536, (3, 4, 8, 16)

INTRODUCTION = """\
These figures come from one run on an {gpu}, with torch {torch}. A speed-up is stock's
time divided by the overlay's, for whole Python calls, by [the CPU's method](benchmarks.md#method).
The programs run with the GPU as torch's default device, which slows each call on both sides.
"""
LOSSES = """
Of these {count} calls, {losses} lost more than 5% to stock. The lowest speed-up was \
{worst.speedup:.2f}, for
`{worst.case.op}` with n = {worst.case.n} and a batch of {worst.case.batch}."""


def _through_cpu(function: Callable[..., Any], *arguments: Tensor) -> Any:
    results = function(*(x.cpu() for x in arguments))
    return tree_map_only(Tensor, lambda x: x.to(arguments[0].device), results)


def _functions(rounds: int, device: str) -> Iterator[str]:
    known = rivals.comparisons()
    calls = {"eig": (torch.linalg.eig, known["schur"].arguments)}
    calls |= {name: (comparison.ours, comparison.arguments) for name, comparison in known.items()}
    yield f"| function | {' | '.join(f'n = {n}' for n in FUNCTION_SIDES)} |"
    yield "|---|" + "--:|" * len(FUNCTION_SIDES)
    for name, (function, make) in calls.items():
        cells = []
        for n in FUNCTION_SIDES:
            torch.manual_seed(0)
            arguments = [x.to(device) for x in make(FUNCTION_BATCH, n)]
            contenders = {
                "here": Contender(partial(function, *arguments), enabled),
                "cpu": Contender(partial(_through_cpu, function, *arguments), enabled),
            }
            seconds = interleaved(contenders, rounds, device)
            cells.append(f"{seconds['cpu'] / seconds['here']:.1f}")
        yield f"| {name} | {' | '.join(cells)} |"


def lines(machine: dict[str, Any], rounds: int) -> Iterator[str]:
    device = machine["device"]
    rows: list[Row] = []
    yield INTRODUCTION.format(**machine, gpu=torch.cuda.get_device_name(device))
    yield from whole.table(rounds, device)
    yield f"\nSingle calls in float32, on one matrix or on {SOME.amount:,}:\n"
    yield from speedups(CALLS, COLUMNS, rounds, rows, device)
    yield "\nA forward and a backward pass together:\n"
    yield from speedups([f"{op}_backward" for op in STEPS], COLUMNS, rounds, rows, device)
    yield "\nSingle calls on a batch of 64 MB:\n"
    yield from speedups(LARGE_CALLS, LARGE_COLUMNS, rounds, rows, device)
    yield LOSSES.format(
        count=len(rows),
        losses=sum(row.is_loss for row in rows),
        worst=min(rows, key=lambda row: row.speedup),
    )
    yield (
        f"\nThe next table is for {FUNCTION_BATCH:,} matrices in float32. It compares with the "
        f"overlay's own kernels on {torch.get_num_threads()} threads\nof the CPU, with the copies "
        "there and back.\n"
    )
    yield from _functions(rounds, device)
