"""Notices a series in a tree that has no state, so that such a tree is not taken for clean."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from ..errors import OverlayError
from ..pin import Pin
from .model import Series
from .paths import STATE_FOLDER, read
from .rehearse import Content, rehearse

# Each trace of a series, in words, and whether the user's own work is unlikely to have left it.
Traces = dict[str, bool]


def _committed(tree: Path, name: str) -> Content:
    command = ["git", "cat-file", "--filters", f"HEAD:./{name}"]
    done = subprocess.run(command, cwd=tree, capture_output=True)
    return None if done.returncode else done.stdout


def _traces(tree: Path, series: Series, pin: Pin, content_of: Callable[[str], Content]) -> Traces:
    """The series may be another release's, so little of it need match this one byte for byte."""
    found = {name: content_of(name) for name in series.overlay if (tree / name).is_file()}
    copied = [name for name, content in found.items() if content is not None]
    traces = {
        f"{name} is a file of the overlay": len(copied) > 1 or found[name] == series.overlay[name]
        for name in copied
    }
    touched = {name: content_of(name) for name in sorted(series.touches)}
    for header in (name for name in series.overlay if name.endswith(".h")):
        include = f"{Path(header).parent.name}/{Path(header).name}>".encode()
        for name in (name for name, content in touched.items() if include in (content or b"")):
            traces[f"{name} is patched by a series, since it includes {header}"] = True
    try:
        present = rehearse(series, touched).already_there
    except OverlayError as error:
        # In any other version of PyTorch, a conflict is to be expected.
        return traces if pin.mismatch(tree) else traces | {str(error).splitlines()[0]: False}
    for patch in series.patches:
        if patch.name in present:
            # Git clean takes a patch's overlay files, and leaves its hunks.
            was_cleaned = bool(patch.overlay_files) and (tree / ".git").exists()
            traces[f"it has the changes of patch {patch.name}"] = was_cleaned
    return traces


def require_unpatched(tree: Path, series: Series, pin: Pin, to_apply: bool = False) -> bool:
    """Refuses a tree with uncommitted traces. Returns whether its last commit has any sure ones.

    Applying passes over a patch that the tree has, and names a conflict itself. So with `to_apply`
    only the sure traces count.
    """
    traces = _traces(tree, series, pin, lambda name: read(tree, name))
    advice = (
        f"Put its folder {STATE_FOLDER} back if you have a copy. Otherwise save your own edits, "
        "and unpack or --fetch the source again in a new folder."
    )
    committed: Traces = {}
    if traces and (tree / ".git").exists():
        committed = _traces(tree, series, pin, lambda name: _committed(tree, name))
        advice = "Restore it with git stash --include-untracked, which also saves your own edits."
    lost = [why for why in traces if why not in committed and (traces[why] or not to_apply)]
    if lost:
        raise OverlayError(
            f"{tree} seems to be patched, but has no state that tells how: "
            f"{max(lost, key=traces.__getitem__)}.\nNothing was changed. {advice}"
        )
    return any(committed.values())
