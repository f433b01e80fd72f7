"""Plans the benchmark's rows, runs them and reports."""

import argparse
import importlib.util
import itertools
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from .. import OverlayError, enabled
from . import compiled, fused, gpu_page, page, report, rivals, shared, sweep, thresholds, whole
from .measure import Case, measure
from .ops import OPS
from .options import (
    DEFAULT_SIZES,
    DTYPES,
    LARGEST_INPUT_BYTES,
    MEGABYTE,
    OP_NAMES,
    OUT_OF_CACHE,
    Batch,
)
from .timing import copy_bandwidth, fma_rate

# The rows of a matrix of this size fit no register.
ODD_SIZE = 7
# At n = 8 in float32 the last is 256 MB.
ALL_BATCHES = [Batch(10**power) for power in range(7)]


def _cases(
    args: argparse.Namespace, ops: list[str], dtypes: list[str], sizes: Any, batches: list[Batch]
) -> list[Case]:
    cases = []
    for dtype in dtypes:
        itemsize = getattr(torch, dtype).itemsize
        for n in sizes:
            for batch, op in itertools.product(batches, ops):
                length = OPS[op].length(n)
                count = batch.count(length * n * itemsize)
                if count * length * max(n, args.rhs) * itemsize > LARGEST_INPUT_BYTES:
                    raise OverlayError(
                        f"a batch of {count} at n = {n} in {dtype} is over the benchmark's limit "
                        f"of {LARGEST_INPUT_BYTES / 1e9:g} GB an input. Choose smaller --batches."
                    )
                cases.append(Case(op, dtype, n, count, args.rhs, args.device, args.out))
    return cases


def _check_before_running(args: argparse.Namespace) -> None:
    try:
        torch.empty(1, device=args.device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OverlayError(f"cannot use --device {args.device}: {error}") from error
    for path in (args.plot, args.page, args.json != "-" and args.json):
        if path and (Path(path).is_dir() or not os.access(Path(path).parent, os.W_OK)):
            raise OverlayError(f"cannot write {path}: name a file in a folder that you can write")
    if args.plot and not importlib.util.find_spec("matplotlib"):
        raise OverlayError("--plot needs matplotlib: pip install matplotlib")
    needs_scipy = args.scipy is not None or (args.page and args.device == "cpu")
    if needs_scipy and not importlib.util.find_spec("scipy"):
        raise OverlayError("--scipy and --page need SciPy: pip install scipy")
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OverlayError(f"--plot writes .png, .svg or .pdf, not {args.plot}")
    if args.chains and any(batch.in_bytes or batch.amount > 10**6 for batch in args.batches or ()):
        raise OverlayError("--chains takes --batches as counts, up to 1000000")
    if args.sweep and (args.sizes or args.batches or args.rhs > 1 or args.device != "cpu"):
        raise OverlayError("--sweep draws its own sizes and batches, and runs on the CPU")
    if args.sweep and (lacking := [op for op in args.ops or () if op not in sweep.SWEPT]):
        raise OverlayError(f"--sweep compares with stock torch, which has no {lacking[0]}")
    if args.page:
        choices = [args.ops, args.sizes, args.batches, args.dtypes, args.peers, args.rhs > 1]
        choices += [args.route != "auto", args.json, args.plot, args.out]
        if any(choices):
            raise OverlayError(
                "--page chooses its own rows: add only --device, --threads and --rounds"
            )


def _machine(device: str) -> dict[str, Any]:
    processors = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", processors)
    return {
        "torch": torch.__version__,
        "lapack": "MKL" if torch.backends.mkl.is_available() else "not MKL",
        "cpu": model[1] if model else platform.machine(),
        "isa": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "device": device,
        "copy_gb_per_s_at_2mb": copy_bandwidth(2**21, device) / 1e9,
        "float32_gfma_per_s": fma_rate(torch.float32, device) / 1e9,
    }


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _write_page(path: Path, rounds: int, device: str) -> None:
    """Shows each line as it is measured. A run that fails leaves the old page as it is."""
    text = ""
    for line in (page.lines if device == "cpu" else gpu_page.lines)(_machine(device), rounds):
        print(line, flush=True)
        text += line + "\n"
    path.write_text(text, encoding="utf-8")


def run(args: argparse.Namespace) -> None:
    _check_before_running(args)
    warnings.filterwarnings("ignore", "torch.triangular_solve is deprecated")
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch._inductor")
    ops, dtypes = args.ops or list(OP_NAMES), args.dtypes or list(DTYPES)
    if args.shared:  # Stock copies A for each system, so the limit on inputs applies to that.
        ops, dtypes = ["solve"], ["float32"]
        args.sizes, args.batches = args.sizes or [256], args.batches or [Batch(1024)]
    if args.chains:  # They have sizes of their own, so the limit on inputs is not for them.
        dtypes = []
    cases = _cases(args, ops, dtypes, args.sizes or DEFAULT_SIZES, args.batches or [MEGABYTE])
    extra = []
    if not (args.sizes or args.batches or args.rhs > 1):
        # With more arithmetic than this, an op waits for that and not for memory.
        light = [op for op in ops if OPS[op].fmas(ODD_SIZE, 1) <= ODD_SIZE**3]
        extra = _cases(args, light, ["float32"], [ODD_SIZE], [OUT_OF_CACHE])
        extra += _cases(
            args, ["solve" if "solve" in ops else ops[0]], ["float32"], [8], ALL_BATCHES
        )
    if args.threads:
        torch.set_num_threads(args.threads)
    with enabled():  # Compiles now, and not in the middle of the table.
        pass
    if args.page:
        return _write_page(args.page, args.rounds, args.device)
    if args.shared:
        for case in cases:
            _print(shared.table(case.n, case.batch, args.rhs, args.rounds, args.device))
        return
    if args.programs:
        return _print(whole.table(args.rounds, args.device))
    if args.chains:
        counts = [batch.amount for batch in args.batches or ()]
        return _print(fused.table(counts or fused.BATCHES, args.rounds))
    if args.sweep:
        drawn = sweep.measure(
            args.ops or sweep.SWEPT, args.dtypes, args.sweep, args.draws, args.rounds
        )
        return _print(sweep.tables(list(drawn)))
    if args.compiled:
        return _print(compiled.table(cases, args.rounds))
    if args.scipy is not None:
        return _print(rivals.table(args.rounds, args.scipy, args.sizes or rivals.SIZES))
    if args.thresholds:
        sizes = args.sizes or thresholds.SIZE_TIERS
        return _print(thresholds.table(ops, dtypes, args.rounds, sizes, args.rhs))

    out = sys.stderr if args.json == "-" else sys.stdout
    machine = _machine(args.device)
    title = "torch {torch} ({lapack}), {cpu}, {isa}, {threads} threads, {device}".format(**machine)
    limits = (
        "copy {copy_gb_per_s_at_2mb:.0f} GB/s at 2 MB, {float32_gfma_per_s:.0f} G float32 FMA/s"
    )
    print(title, limits.format(**machine), "Times are for one matrix.", sep="\n", file=out)
    total = len(cases + extra)
    width = len(f"{total}/{total}")
    print(f"\n{'row':{width}} {report.HEADER}", file=out)
    rows = []
    for number, case in enumerate(cases + extra, 1):
        rows.append(measure(case, args.route, args.peers or (), args.rounds))
        print(f"{f'{number}/{total}':>{width}} {report.line(rows[-1])}", file=out, flush=True)
    print(report.summary(rows[: len(cases)], rows), file=out)
    for peer in args.peers or ():
        if not any(peer in row.peers_ns for row in rows):
            print(f"{peer} was not timed: it is not installed, or lacks these ops", file=out)

    if args.json == "-":
        print(report.as_json(machine, rows))
    elif args.json:
        Path(args.json).write_text(report.as_json(machine, rows) + "\n")
    if args.plot:
        report.plot(rows[: len(cases)], title, args.plot)
