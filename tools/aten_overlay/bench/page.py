"""The manual's page of benchmarks, all of it from one run."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import torch

from . import fused, rivals, shared, sweep, whole
from .families.steps import OPS as STEPS
from .measure import Case, Row, measure
from .ops import OPS, WORST_RATIO
from .options import DTYPES, MEGABYTE, OUT_OF_CACHE, Batch

SIZES = (3, 8, 16)
CALLS = (
    *("lu_factor", "lu_solve", "solve", "inv", "det", "cholesky", "cholesky_solve", "ldl_factor"),
    *("solve_triangular", "qr", "lstsq", "eigh", "svd", "pinv", "eig", "matrix_exp", "polar"),
    *("matrix_sqrth", "qr_tall", "lstsq_tall", "svd_tall", "bmm", "mm", "tril", "sum"),
)
# Shapes at which the gain is smaller or absent, as a side and a batch under a column's title.
OTHER_SHAPES = {
    "One matrix, n = 8": (8, Batch(1)),
    "64 MB, n = 8": (8, OUT_OF_CACHE),
    "1 MB, n = 32": (32, MEGABYTE),
    "1 MB, n = 96": (96, MEGABYTE),
    "One matrix, n = 256": (256, Batch(1)),
}
CALLS_OF_OTHER_SHAPES = ("solve", "cholesky", "qr", "eigh")
SEED, DRAWS = 2718, 8
SHARED_SIDE, SHARED_SYSTEMS = 256, 256

INTRODUCTION = """\
# Benchmarks

This page comes from one run on one machine. This command writes it, in a few minutes:

```sh
pip install ".[programs]" scipy warp-lang
aten-overlay bench --page docs/benchmarks.md --threads {threads} --rounds {rounds}
```

| Processor | Instructions | Threads | torch | Stock's LAPACK |
|---|---|---|---|---|
| {cpu} | {isa} | {threads} | {torch} | {lapack} |

A speed-up is stock's time divided by the overlay's. MKL is slower on AMD's processors than on
Intel's, so expect smaller gains on Intel's.

## Whole programs

These [programs](../tools/aten_overlay/bench/programs.py) were chosen because they use batched
linear algebra. An ordinary neural network does not, and gains nothing.
"""
CHAINS = """
## Chains under `torch.compile`

These [chains](../tools/aten_overlay/bench/chains.py) run in float32, with their gradients where
they train. Each column is a batch, and the batch is dynamic. A cell has the speed-up of our
compiled code over the better of stock's eager and compiled times, and then that over our own eager
time. The last rows compare it with [kernels](../tools/aten_overlay/bench/peer_chains.py) written by
hand in NVIDIA Warp, which use one thread, check nothing and allocate nothing.
"""
SINGLE_CALLS = """
## Single calls

Each cell is a speed-up on a batch of 1 MB, as the geometric mean over the sides n = {sizes}.
`lstsq` has 2n rows, and the tall matrices have 512. `polar` and `matrix_sqrth` are compared with
the same function written with stock's `svd` or `eigh`.
"""
GRADIENTS = """
## Gradients

Each call here is a forward and a backward pass together, on the same sizes.
"""
OTHER_SIZES = """
## Other sizes

These speed-ups are in float32. A batch of 64 MB does not fit the cache of most processors.
"""
AGAINST_SCIPY = """
## Functions that torch lacks

Each figure is a speed-up in float32. On batches of 1 MB it is the geometric mean over n = 2 to 16,
and "both" takes the faster rival at each size.
"""
SHARED_MATRIX = """
## One matrix for many systems

"By hand" is stock after the caller has joined the right-hand sides into one matrix, and the ratio
is the overlay's time divided by that. Memory is the peak, results included.
"""
DRAWN = """
## Drawn calls

`--sweep {seed}` draws shapes, dtypes, layouts and batches for each op, with and without a backward
pass, and lists the worst. A call's limit is the longer of two times: that to copy its operands and
results, and that for its arithmetic at the processor's peak.
"""
METHOD = """
## Method

- Times are those of whole Python calls, and single calls get contiguous random input. Stock and
  the overlay take turns in one process, and the median counts. Stock's calls pass through the
  disabled hooks. Between runs a mean moves by about 10%, and a single figure by up to 30%.
- A program's results and first gradients must agree with stock's, or the run stops.
- A chain's results and gradients are compared with float64, and may have four times stock's error.
  A step of a chain that takes over 0.1 s is timed once.
- A single call's result must pass LAPACK's accuracy test, with an error ratio under {limit}. The
  worst ratio in this run was {error:.1f}.
- Of the {count} single calls and gradients, {losses} lost more than 5% to stock. The lowest
  speed-up was {worst.speedup:.2f}, for `{worst.case.op}` in {worst.case.dtype} with
  n = {worst.case.n} and a batch of {worst.case.batch}.

For other measurements, `aten-overlay bench` takes `--ops`, `--sizes`, `--batches`, `--dtypes`,
`--rhs`, `--out` and `--device`, and writes `--json` or a `--plot`. `--programs`, `--chains`,
`--scipy` and `--shared` print one table each, and `--compiled` times single gradients under
`torch.compile`.
`--peers` also times NumPy, JAX and MKL's compact routines, which the extra `.[peers]` installs, and
LIBXSMM."""

# For each column of a table: the dtype, the sides to average over, and the batch.
Columns = Mapping[str, tuple[str, Sequence[int], Batch]]


def speedups(
    ops: Sequence[str], columns: Columns, rounds: int, rows: list[Row], device: str = "cpu"
) -> Iterator[str]:
    """Yields a table, and adds what it has measured to `rows`."""

    def cell(op: str, dtype: str, sizes: Sequence[int], batch: Batch) -> str:
        itemsize = getattr(torch, dtype).itemsize
        for n in sizes:
            case = Case(op, dtype, n, batch.count(OPS[op].length(n) * n * itemsize), device=device)
            rows.append(measure(case, "auto", (), rounds))
        return f"{geometric_mean(row.speedup for row in rows[-len(sizes) :]):.1f}"

    yield f"| op | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * len(columns)
    for op in ops:
        cells = [cell(op, *column) for column in columns.values()]
        yield f"| {op.removesuffix('_backward')} | {' | '.join(cells)} |"


def lines(machine: dict[str, Any], rounds: int) -> Iterator[str]:
    rows: list[Row] = []
    by_dtype = {dtype: (dtype, SIZES, MEGABYTE) for dtype in DTYPES}
    by_shape = {title: ("float32", [n], batch) for title, (n, batch) in OTHER_SHAPES.items()}
    yield INTRODUCTION.format(**machine, rounds=rounds)
    yield from whole.table(rounds)
    yield CHAINS
    yield from fused.table(fused.BATCHES, rounds)
    yield SINGLE_CALLS.format(sizes=", ".join(map(str, SIZES)))
    yield from speedups(CALLS, by_dtype, rounds, rows)
    yield GRADIENTS
    yield from speedups(list(STEPS), by_dtype, rounds, rows)
    yield OTHER_SIZES
    yield from speedups(CALLS_OF_OTHER_SHAPES, by_shape, rounds, rows)
    yield AGAINST_SCIPY
    yield from rivals.table(rounds)
    yield SHARED_MATRIX
    yield from shared.table(SHARED_SIDE, SHARED_SYSTEMS, 2, rounds, "cpu")
    yield DRAWN.format(seed=SEED)
    yield sweep.summary(list(sweep.measure(sweep.SWEPT, None, SEED, DRAWS, rounds)))
    yield METHOD.format(
        limit=WORST_RATIO,
        error=max(row.error_ratio for row in rows),
        count=len(rows),
        losses=sum(row.is_loss for row in rows),
        worst=min(rows, key=lambda row: row.speedup),
    )
