"""Apply, check, revert and status. The caller holds the tree's lock."""

import os
from pathlib import Path

from ..errors import OverlayError
from ..pin import Pin
from .model import Patch, Series, load_series
from .paths import read
from .plan import Plan, make_plan
from .state import State, Store
from .traces import require_unpatched

COMMITTED = "The last commit has patches of the series, which only git can take out."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "es" if noun == "patch" else "s")


def _carry_out(tree: Path, state: State, series: Series, rehearse_only: bool) -> Plan:
    store = Store(tree)
    plan = make_plan(tree, state, series)
    for name in plan.writes:
        folder = next(parent for parent in (tree / name).parents if parent.exists())
        if not os.access(folder, os.W_OK):
            raise OverlayError(f"cannot write in {folder}. Nothing was changed.")
    plan.after.folders = state.folders
    if not rehearse_only:
        if plan.writes or plan.after != state or (state.files and not store.path.exists()):
            store.commit(state, plan.after, plan.writes)
        else:
            store.tidy(plan.after)
    for name in plan.already_there:
        print(f"The tree already has the changes of patch {name}.")
    for name in plan.restored:
        print(f"{name} was deleted, and {'would be' if rehearse_only else 'is'} restored.")
    for name in plan.kept:
        print(f"Your edits in {name} are kept.")
    return plan


def apply(tree: Path, series: Series, pin: Pin, whole: Series, rehearse_only: bool) -> None:
    """`series` is the part of `whole` that is wanted."""
    if (state := Store(tree).load()).is_empty:
        require_unpatched(tree, whole, pin, to_apply=True)
    plan = _carry_out(tree, state, series, rehearse_only)
    changed = count(len(plan.writes), "file")
    what = f"{count(len(series.patches), 'patch')} and {count(len(series.overlay), 'overlay file')}"
    if rehearse_only:
        print(f"{what} apply cleanly: {changed} would change.")
    else:
        print(f"{what} are applied: {changed} changed.")


def revert(tree: Path, project: Path, rehearse_only: bool) -> None:
    """The project is read only if the tree has no state."""
    state = Store(tree).load()
    if state.is_empty and require_unpatched(tree, load_series(project), Pin.load(project)):
        print(f"{COMMITTED} Nothing else is applied: 0 files restored.")
        return
    changed = count(len(_carry_out(tree, state, Series((), {}), rehearse_only).writes), "file")
    if rehearse_only:
        print(f"The series reverts cleanly: {changed} would change.")
    else:
        print(f"Nothing is applied now: {changed} restored.")


def _needless_note(patch: Patch) -> str:
    version, *remark = patch.needless_since.split(maxsplit=1)
    return f"  (needless since PyTorch {': '.join([version.lstrip('vV'), *remark])})"


def status(tree: Path, series: Series, pin: Pin) -> None:
    state = Store(tree).load()
    if state.is_empty and require_unpatched(tree, series, pin):
        print(COMMITTED)
        return
    if state.interrupted:
        print("The last run was interrupted. Apply or revert again to repair the tree.")
        return
    notes = {patch.name: _needless_note(patch) for patch in series.patches if patch.needless_since}
    contents = {name: read(tree, name) for name in state.files}
    undone = [name for name, record in state.files.items() if contents[name] == record.original]
    for name in notes if state.is_empty else dict.fromkeys([*series.names, *state.patches]):
        applied = "applied" if name in state.patches else "not applied"
        print(f"{applied:12}{name}{notes.get(name, '')}")
    if state.is_empty:
        print("Nothing is applied.")
        return
    changes = {
        name: "undone" if name in undone else "deleted" if contents[name] is None else "edited"
        for name, record in state.files.items()
        if contents[name] != record.applied
    }
    for name, change in changes.items():
        print(f"{change:12}{name}")
    if not series.is_source_of(state.patches, state.digest):
        print(f"Series {state.digest} has changed since: apply it again.")
    elif set(changes.values()) - {"edited"}:
        print(f"Series {state.digest} is not all there: apply it again.")
    else:
        print(f"Series {state.digest} is up to date.")
