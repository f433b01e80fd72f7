"""Rows as a table, a summary, JSON and a picture."""

import dataclasses
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .measure import Row

JSON_FORMAT = 1
BANDS = ((2, 16), (17, 32))

HEADER = (
    f"{'op':26}{'dtype':11}{'n':>4}{'batch':>9}  {'route':8}{'stock ns':>10}{'ours ns':>10}"
    f"{'speed-up':>10}{'stock MB':>10}{'ours MB':>9}{'x limit':>9}"
)


def line(row: Row) -> str:
    case = row.case
    peers = "".join(f"  {peer} {ns:.1f}" for peer, ns in row.peers_ns.items())
    return (
        f"{case.op:26}{case.dtype:11}{case.n:4}{case.batch:9}  {row.route:8}"
        f"{row.stock_ns:10.1f}{row.overlay_ns:10.1f}{row.speedup:9.2f}x"
        f"{row.stock_peak_bytes / 1e6:10.3f}{row.overlay_peak_bytes / 1e6:9.3f}"
        f"{row.times_limit:9.1f} {row.limited_by}{peers}"
    )


def _means(title: str, rows: Iterable[Row], value: Callable[[Row], float]) -> list[str]:
    """A Markdown table of geometric means: ops by dtypes, with a figure for each band of sizes."""
    cells: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[row.case.op][row.case.dtype].append(row)
    dtypes = list(dict.fromkeys(dtype for of_op in cells.values() for dtype in of_op))

    def cell(of_cell: list[Row]) -> str:
        bands = [[value(r) for r in of_cell if low <= r.case.n <= high] for low, high in BANDS]
        return " / ".join(f"{geometric_mean(band):.1f}" if band else "-" for band in bands)

    table = [["op", *dtypes], ["---"] * (len(dtypes) + 1)]
    table += [[op, *(cell(of_op[dtype]) for dtype in dtypes)] for op, of_op in cells.items()]
    return ["", title, "", *(f"| {' | '.join(words)} |" for words in table)] if cells else []


def _worst_errors(rows: Sequence[Row]) -> list[str]:
    lines = ["", "The worst error ratio", "", "| op | overlay | stock |", "| --- | --- | --- |"]
    for op in dict.fromkeys(row.case.op for row in rows):
        errors = [(r.error_ratio, r.stock_error_ratio) for r in rows if r.case.op == op]
        ours, stock = map(max, zip(*errors, strict=True))
        lines.append(f"| {op} | {ours:.2g} | {stock:.2g} |")
    return lines


def summary(rows: Sequence[Row], every_row: Sequence[Row]) -> str:
    """Means over `rows`, and the worst of `every_row`."""
    bands = " / ".join(f"{low} to {high}" for low, high in BANDS)
    lines = _means(f"Speed-up over stock, geometric mean for n = {bands}", rows, _speedup)
    lines += _means("Time over the machine's limit", rows, lambda row: row.times_limit)
    lines += _worst_errors(rows)
    for peer in dict.fromkeys(peer for row in rows for peer in row.peers_ns):

        def over_peer(row: Row, peer: str = peer) -> float:
            return row.peers_ns[peer] / row.overlay_ns

        lines += _means(f"Speed-up over {peer}", (r for r in rows if peer in r.peers_ns), over_peer)
    losses = sum(row.is_loss for row in every_row)
    lines += ["", f"{losses} of {len(every_row)} rows lose more than 5% to stock. The worst row:"]
    return "\n".join([*lines, line(min(every_row, key=_speedup))])


def _speedup(row: Row) -> float:
    return row.speedup


def as_json(machine: dict[str, Any], rows: Iterable[Row]) -> str:
    def record(row: Row) -> dict[str, Any]:
        fields = dataclasses.asdict(row)
        derived = {"speedup": row.speedup, "times_limit": row.times_limit}
        return {**fields.pop("case"), **fields, **derived}

    document = {"format": JSON_FORMAT, "machine": machine, "rows": list(map(record, rows))}
    return json.dumps(document, indent=1)


def plot(rows: Sequence[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter

    points: dict[str, dict[str, dict[int, list[float]]]] = {}
    for row in rows:
        of_dtype = points.setdefault(row.case.op, {}).setdefault(row.case.dtype, {})
        of_dtype.setdefault(row.case.n, []).append(row.speedup)
    columns = min(len(points), 4 if len(points) <= 16 else 6)
    lines = math.ceil(len(points) / columns)
    figure = Figure(figsize=(max(3 * columns, 8), 2.7 * lines + 0.9), layout="constrained")
    axes = figure.subplots(lines, columns, sharey=True, squeeze=False).flatten()
    for ax, (op, of_op) in zip(axes, points.items(), strict=False):
        for (dtype, by_size), marker in zip(of_op.items(), "os^v", strict=False):
            sizes = sorted(by_size)
            speedups = [geometric_mean(by_size[n]) for n in sizes]
            ax.plot(sizes, speedups, marker=marker, markersize=3, label=dtype)
        ax.axhline(1, color="black", linewidth=0.8, label="stock")
        ax.set(title=op, xlabel="matrix side n", yscale="log")
        ax.grid(alpha=0.3)
    low, high = axes[0].get_ylim()
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500) if low <= tick <= high]
    axes[0].set_yticks(ticks, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes[0].yaxis.set_minor_formatter(NullFormatter())
    for ax in axes[len(points) :]:
        ax.set_visible(False)
    figure.supylabel("speed-up over stock")
    figure.suptitle(title, fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=100)
