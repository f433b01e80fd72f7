"""Sums and prints the totals that csrc/Report.cpp leaves, one file for each process."""

import json
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

FORMAT = 1
SLOT = struct.Struct("qq496s")
# A process that cannot write a total deletes this file, which needs no room on the disk.
COMPLETE = "complete"
LONGEST_TABLE, LONGEST_STOCK_TABLE = 20, 10
# The op of a row for a fused region. Its ops stand in the place of the shapes.
REGION = "region"


@dataclass(frozen=True)
class Row:
    op: str
    dtype: str
    shapes: str
    batch: int
    route: str
    reason: str
    calls: int
    seconds: float


def _table(rows: Sequence[Row], longest: int, last: str) -> list[str]:
    cells = [["op", "dtype", "shapes", "batch", "calls", "ms", last]]
    for row in rows[:longest]:
        figures = f"{row.batch:,}", f"{row.calls:,}", f"{row.seconds * 1e3:,.2f}"
        cells.append([row.op, row.dtype, row.shapes, *figures, getattr(row, last)])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            f"{cell:{side}{width}}"
            for cell, side, width in zip(line, "<<<>>><", widths, strict=True)
        ).rstrip()
        for line in cells
    ]
    if rest := rows[longest:]:
        lines.append(f"and {len(rest)} more, in {sum(r.seconds for r in rest) * 1e3:,.2f} ms")
    return lines


def _regions(rows: Sequence[Row]) -> list[str]:
    lines = []
    for row in rows[:LONGEST_TABLE]:
        lines += [
            f"{row.seconds * 1e3:,.2f} ms in {row.calls:,} call{'s' * (row.calls != 1)}, "
            f"{row.route}, {row.dtype}, batch {row.batch:,}: {row.shapes}",
            f"  It {row.reason}.",
        ]
    if rest := rows[LONGEST_TABLE:]:
        lines.append(f"and {len(rest)} more, in {sum(r.seconds for r in rest) * 1e3:,.2f} ms")
    return lines


@dataclass(frozen=True)
class Report:
    # From the program's start to its end.
    seconds: float
    # Those that made a call.
    processes: int
    # The costliest come first.
    rows: list[Row]
    complete: bool

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)

    def _share(self, rows: Sequence[Row]) -> str:
        seconds = sum(row.seconds for row in rows)
        return f"{seconds * 1e3:,.1f} ms, or {seconds / self.seconds:.1%}"

    def as_text(self) -> str:
        if not self.rows and self.complete:
            return "aten-overlay: no process did linear algebra with the drop-in loaded."
        stock = [row for row in self.rows if row.route == "stock"]
        ours = [row for row in self.rows if row.route != "stock"]
        lines = [
            f"aten-overlay: the program ran for {self.seconds * 1e3:,.0f} ms.",
            f"The overlay's routes took {self._share(ours)}.",
            f"Linear algebra that stayed on stock took {self._share(stock)}.",
        ]
        if self.processes > 1:
            lines.append(f"Those two are sums over {self.processes} processes.")
        if single := [row for row in self.rows if row.op != REGION]:
            lines += ["", *_table(single, LONGEST_TABLE, "route")]
        if regions := [row for row in self.rows if row.op == REGION]:
            lines += ["", "Fused regions:", *_regions(regions)]
        if stock:
            lines += ["", "The costliest on stock:", *_table(stock, LONGEST_STOCK_TABLE, "reason")]
        return "\n".join(lines)


def start(folder: Path) -> None:
    (folder / COMPLETE).touch()


def add_region(call: Any) -> None:
    """Observes the fused regions of the process that is being timed."""
    import torch

    key = f"{REGION}\t{call.dtype}\t{call.ops:.280}\t{call.batch}\t{call.route}\t{call.ending:.150}"
    torch.ops.aten_overlay.report_call(key, call.nanoseconds)


def read(folder: Path, seconds: float) -> Report:
    calls: Counter[bytes] = Counter()
    nanoseconds: Counter[bytes] = Counter()
    files = list(folder.glob("totals-*"))
    for file in files:
        # A full disk can cut the last slot short.
        slots = file.read_bytes()
        for count, time, key in SLOT.iter_unpack(slots[: len(slots) - len(slots) % SLOT.size]):
            calls[key] += count
            nanoseconds[key] += time
    rows = []
    for key, time in nanoseconds.most_common():
        op, dtype, shapes, batch, route, reason = key.rstrip(b"\0").decode().split("\t")
        rows.append(Row(op, dtype, shapes, int(batch), route, reason, calls[key], time / 1e9))
    return Report(seconds, len(files), rows, (folder / COMPLETE).exists())
