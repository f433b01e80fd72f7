"""Works out the state of a checkout that has lost it, as `git clean -fdx` does to an older one."""

import stat
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from ..commands import plain_git
from ..errors import OverlayError
from .model import Series, load_series
from .paths import read
from .rehearse import Content
from .state import Record, State

# The hunks of the first release, which kept its state only where git clean deletes it.
FIRST_RELEASE = Path(__file__).with_name("first_release")


def _committed(tree: Path, name: str) -> Content:
    command = ["git", "cat-file", "--filters", f"HEAD:./{name}"]
    done = subprocess.run(command, cwd=tree, capture_output=True)
    return None if done.returncode else done.stdout


def _undo(
    series: Series, files: Mapping[str, Content], but: Collection[str] = ()
) -> tuple[list[str], dict[str, Content]]:
    """The patches that these files have, and the files without them."""
    found: list[str] = []
    with tempfile.TemporaryDirectory(prefix="aten-overlay-") as temporary:
        stage = Path(temporary)
        for name, content in files.items():
            if content is not None:
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
                (stage / name).write_bytes(content)
        for patch in reversed(series.patches):
            undo = ("apply", "--reverse", "--whitespace=nowarn")
            if patch.name not in but and not plain_git(stage, *undo, stdin=patch.text).returncode:
                found.insert(0, patch.name)
        return found, {name: read(stage, name) for name in files}


def recover(tree: Path, series: Series) -> State:
    """Patches that are in the work tree, but not in its last commit, count as applied."""
    candidates = (series, load_series(FIRST_RELEASE))
    names = {name for each in candidates for patch in each.patches for name in patch.touches}
    current = {name: read(tree, name) for name in sorted(names)}
    committed = {name: _committed(tree, name) for name in current}
    if current == committed or not any(committed.values()):
        return State()

    def differences(files: Mapping[str, Content]) -> list[str]:
        return [name for name, content in files.items() if content != committed[name]]

    outcomes = [_undo(each, current, but=_undo(each, committed)[0]) for each in candidates]
    patches, originals = min(outcomes, key=lambda o: (len(differences(o[1])), -len(o[0])))
    headers = [f"/{Path(name).name}>".encode() for name in series.overlay if name.endswith(".h")]
    for name in differences(originals):
        ours, theirs = originals[name] or b"", committed[name] or b""
        if any(ours.count(header) > theirs.count(header) for header in headers):
            raise OverlayError(
                f"{name} is patched by a series that this program does not have, or was edited "
                "inside a patch, and the state that told how is deleted. Nothing was changed. "
                "Save your own edits, and restore the files that git status lists."
            )

    state = State(patches)
    for name, original in originals.items():
        if original != current[name]:
            path = tree / name
            mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
            state.files[name] = Record(original, current[name], mode)
    for name, content in series.overlay.items():
        if patches and read(tree, name) == content and _committed(tree, name) is None:
            state.files[name] = Record(None, content, None)
            state.folders += [folder.as_posix() for folder in Path(name).parents[:-1]]
    state.folders = sorted(set(state.folders))
    return state
