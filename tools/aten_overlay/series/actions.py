"""Apply, check, revert and status. The caller holds the tree's lock."""

import os
from pathlib import Path

from ..errors import OverlayError
from .model import Patch, Series
from .plan import Plan, make_plan, read
from .state import Store


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "es" if noun == "patch" else "s")


def _carry_out(tree: Path, series: Series, rehearse_only: bool) -> Plan:
    store = Store(tree)
    state = store.load()
    plan = make_plan(tree, state, series)
    for name in plan.writes:
        folder = next(parent for parent in (tree / name).parents if parent.exists())
        if not os.access(folder, os.W_OK):
            raise OverlayError(f"cannot write in {folder}. Nothing was changed.")
    plan.after.folders = state.folders
    if not rehearse_only:
        if plan.writes or plan.after != state:
            store.commit(state, plan.after, plan.writes)
        else:
            store.tidy(plan.after)
    for name in plan.already_there:
        print(f"The tree already has the changes of patch {name}.")
    for name in plan.kept:
        print(f"Your edits in {name} are kept.")
    return plan


def apply(tree: Path, series: Series, rehearse_only: bool = False) -> None:
    changed = count(len(_carry_out(tree, series, rehearse_only).writes), "file")
    what = f"{count(len(series.patches), 'patch')} and {count(len(series.overlay), 'overlay file')}"
    if rehearse_only:
        print(f"{what} apply cleanly: {changed} would change.")
    else:
        print(f"{what} are applied: {changed} changed.")


def revert(tree: Path, rehearse_only: bool = False) -> None:
    changed = count(len(_carry_out(tree, Series((), {}), rehearse_only).writes), "file")
    if rehearse_only:
        print(f"The series reverts cleanly: {changed} would change.")
    else:
        print(f"Nothing is applied now: {changed} restored.")


def _needless_note(patch: Patch) -> str:
    version, *remark = patch.needless_since.split(maxsplit=1)
    return f"  (needless since PyTorch {': '.join([version.lstrip('vV'), *remark])})"


def status(tree: Path, series: Series) -> None:
    state = Store(tree).load()
    if state.interrupted:
        print("The last run was interrupted. Apply or revert again to repair the tree.")
        return
    notes = {patch.name: _needless_note(patch) for patch in series.patches if patch.needless_since}
    untouched = not state.patches and not state.files
    for name in notes if untouched else dict.fromkeys([*series.names, *state.patches]):
        applied = "applied" if name in state.patches else "not applied"
        print(f"{applied:12}{name}{notes.get(name, '')}")
    if untouched:
        print("Nothing is applied.")
        return
    for name, record in state.files.items():
        content = read(tree, name)
        if content != record.applied:
            print(f"{'undone' if content == record.original else 'edited':12}{name}")
    same = series.is_source_of(state.patches, state.digest)
    news = "is up to date" if same else "has changed since: apply it again"
    print(f"Series {state.digest} {news}.")
