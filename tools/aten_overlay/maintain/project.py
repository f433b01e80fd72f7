"""Writes to the project's own files, without overwriting anyone's work."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import OverlayError
from ..resources import PACKAGE
from ..series.model import Series, name_key, series_entry
from ..series.paths import read, without_links
from ..series.rehearse import Content
from .repo import Repo

SERIES_FILE, PIN_FILE = "patches/series", "pin.toml"
# For each path in the project, the digests of some contents that it has had.
Versions = dict[str, list[str]]


def digest(content: Content) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def paths_of(series: Series) -> list[str]:
    patches = [f"patches/{patch.file}" for patch in series.patches]
    return [*patches, *(f"overlay/{name}" for name in series.overlay)]


def versions(project: Path, series: Series) -> Versions:
    names = [*paths_of(series), SERIES_FILE, PIN_FILE]
    return {name: [digest(read(project, name))] for name in names}


def remember(known: Versions, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        known[name] = sorted({*known.get(name, []), digest(content)})


def require_writable(project: Path) -> None:
    if project.resolve().is_relative_to(PACKAGE):
        raise OverlayError(
            "this would write to the installed copy of the series. Run it in your checkout of "
            "aten-overlay, or name that with --project."
        )


def _uncommitted(project: Path) -> set[str] | None:
    """None where git does not track the project."""
    repo = Repo(project)
    if not repo.ask("ls-files", "--", "patches"):
        return None
    prefix = repo.git("rev-parse", "--show-prefix")
    names = repo.uncommitted("patches", "overlay", PIN_FILE, untracked=True)
    return {name.removeprefix(prefix) for name in names}


def require_replaceable(
    project: Path, names: Iterable[str], seen: Versions, exported: Versions, force: bool = False
) -> None:
    """Refuses files with uncommitted work, and files that changed since `seen` was taken."""
    uncommitted = _uncommitted(project)
    unsaved, newer = [], []
    for name in names:
        now = digest(read(project, name))
        ours, known = now in exported.get(name, []), now in seen.get(name, [""]) or not now
        if not ours and (not known if uncommitted is None else name in uncommitted):
            unsaved.append(name)
        elif not known and not force:
            newer.append(name)
    if unsaved:
        raise OverlayError(
            f"these files in {project} hold uncommitted work that would be overwritten:\n  "
            + "\n  ".join(unsaved)
            + "\nThey were not changed. Commit or stash that work, and run again."
        )
    if newer:
        raise OverlayError(
            f"these files in {project} have changed since the commits were made from them:\n  "
            + "\n  ".join(newer)
            + "\nThey were not changed. Export to the project's earlier revision and merge, or "
            "overwrite them with export --force."
        )


def publish(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, partial)
    partial.replace(path)


def write(project: Path, files: Mapping[str, Content]) -> None:
    """In the given order, with the folders that deletions leave empty."""
    for name, content in files.items():
        path = without_links(project, name)
        if content is None:
            path.unlink()
            with suppress(OSError):
                os.removedirs(path.parent)
        else:
            publish(path, content)


def reordered(text: bytes, files: list[str]) -> bytes:
    """The series file with these entries. A comment moves with the entry below or beside it."""
    heading: list[str] = []
    comments: list[str] = []
    blocks: dict[str, list[str]] = {}
    for line in text.decode("utf-8-sig").splitlines():
        if entry := series_entry(line):
            blocks[name_key(entry)], comments = [*comments, line], []
        else:
            (comments if blocks else heading).append(line)
    if list(blocks) == [name_key(file) for file in files]:
        return text
    entries = [line for file in files for line in blocks.get(name_key(file), [file])]
    ending = "\r\n" if b"\r\n" in text else "\n"
    return "".join(line + ending for line in [*heading, *entries, *comments]).encode()
