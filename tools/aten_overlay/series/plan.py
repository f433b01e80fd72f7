"""Decides what to write so that a tree holds a series, and loses none of its user's edits."""

import stat
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import OverlayError
from .model import Series
from .paths import read
from .rehearse import Content, merge, rehearse
from .state import Record, State


@dataclass
class Plan:
    after: State
    already_there: list[str]
    writes: dict[str, Content] = field(default_factory=dict)
    # Files of the series in which the user's edits stay.
    kept: list[str] = field(default_factory=list)
    # Files of upstream's that the series had patched, and that were deleted since.
    restored: list[str] = field(default_factory=list)


def _lacks_our_change(current: Content, record: Record) -> bool:
    """As after git checkout or git stash, which put other contents in the file."""
    return current == record.original or (
        current not in (None, record.applied)
        and merge(current, record.applied, record.original) == current
    )


def make_plan(tree: Path, state: State, series: Series) -> Plan:
    """An empty series gives the plan to revert."""
    names = sorted({*state.files, *series.touches, *series.overlay})
    current = {name: read(tree, name) for name in names}
    records = {}
    for name, content in current.items():
        record = state.files.get(name)
        if record is None or _lacks_our_change(content, record):
            mode = None if content is None else stat.S_IMODE((tree / name).stat().st_mode)
            record = Record(content, content, mode)
        records[name] = record

    outcome = rehearse(series, {name: record.original for name, record in records.items()})
    plan = Plan(State(series.names, series.digest if outcome.files else ""), outcome.already_there)
    refusals = []
    for name, record in records.items():
        now, wanted = current[name], outcome.files.get(name, record.original)
        if wanted != record.original:
            plan.after.files[name] = Record(record.original, wanted, record.mode)
        if now == wanted:
            continue
        if name in series.overlay and record.original is not None:
            refusals.append(f"{name}: the overlay has a file of this name too")
        elif now == record.applied:
            plan.writes[name] = wanted
        elif now is None:
            plan.writes[name] = wanted
            plan.restored.append(name)
        elif wanted == record.applied:
            plan.kept.append(name)
        elif (merged := merge(now, record.applied, wanted)) is not None:
            plan.kept.append(name)
            if merged != now:
                plan.writes[name] = merged
        else:
            owners = [p.name for p in series.patches if name in p.touches + p.overlay_files]
            whose = f"patch {', '.join(owners)}" if owners else "taking the series out"
            refusals.append(f"{name}: your edit collides with {whose}")
    if refusals:
        raise OverlayError(
            "these files hold work that would be overwritten:\n  "
            + "\n  ".join(refusals)
            + "\nNothing was changed. Save that work elsewhere, undo it here, and run again."
        )
    return plan
