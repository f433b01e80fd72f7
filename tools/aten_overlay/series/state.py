"""What we have done to a tree, kept in its .aten-overlay folder. See docs/formats.md.

A change is made in three steps: stage the new files, write a journal, and rename each into place.
A rename uses up its staged file, and a deletion moves the old file there. So after a kill the
staging folder tells exactly which files have changed, whatever the user has done to them since.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import OverlayError, check_format
from .paths import STATE_FOLDER, check_relative, read, without_links
from .rehearse import Content

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """One file: as we found it, and as the series makes it. Neither has later edits."""

    original: Content
    applied: Content
    mode: int | None


@dataclass
class State:
    patches: list[str] = field(default_factory=list)
    digest: str = ""
    files: dict[str, Record] = field(default_factory=dict)
    # The folders that we made.
    folders: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.patches or self.files or self.interrupted)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.write(content)
        os.fsync(file.fileno())


def _spare_folder(tree: Path) -> Path | None:
    """For a copy of a checkout's state, where git clean does not reach."""
    git = tree / ".git"
    if git.is_file():  # A linked work tree, or a submodule.
        git = tree / git.read_text().removeprefix("gitdir:").strip()
    return git / "aten-overlay-state" if git.is_dir() else None


class Store:
    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.folder = tree / STATE_FOLDER
        self.path, self.blobs, self.staged = (
            without_links(tree, f"{STATE_FOLDER}/{name}")
            for name in ("state.json", "blobs", "staged")
        )
        self.spare = _spare_folder(tree)

    def load(self) -> State:
        if self.path.exists():
            return self._read(self.folder)
        state = self._read(self.spare) if self.spare and self.spare.exists() else State()
        # After git checkout and git clean together, only the spare copy is left of the series.
        is_gone = all(read(self.tree, name) == old.original for name, old in state.files.items())
        return State() if is_gone else state

    def _read(self, folder: Path) -> State:
        try:
            document = json.loads((folder / self.path.name).read_bytes())
            check_format(self.path, document["format"], FORMAT)
            records = dict(document["files"])
            for number, step in enumerate(document["journal"]):
                if (self.staged / str(number)).exists() != step["delete"]:  # not taken yet
                    records[step["path"]] = step["before"]
            return State(
                list(document["patches"]),
                document["digest"],
                {
                    check_relative(name, self.path): self._record(folder, fields)
                    for name, fields in records.items()
                    if fields
                },
                [check_relative(name, self.path) for name in document["folders"]],
                bool(document["interrupted"]),
            )
        except (ValueError, LookupError, TypeError, AttributeError, FileNotFoundError) as error:
            raise OverlayError(
                f"the state in {folder} is damaged ({error!r}). Restore the tree's files "
                "(git stash --include-untracked, or unpack it again), and delete that folder."
            ) from error

    def commit(self, before: State, after: State, writes: Mapping[str, Content]) -> None:
        """Takes the tree from one state to the next, by these writes and deletions."""
        folders = {
            parent.as_posix()
            for name, content in writes.items()
            for parent in Path(name).parents
            if content is not None and not (self.tree / parent).exists()
        }
        after.folders = sorted({*before.folders, *folders})
        self.blobs.mkdir(parents=True, exist_ok=True)
        self._publish(self.folder / ".gitignore", b"*\n")
        if before.interrupted:  # Settles the old journal before its evidence goes.
            self._save(before, [])
        self._clear_staging()

        self.staged.mkdir()
        journal = []
        for number, (name, content) in enumerate(writes.items()):
            old = before.files.get(name)
            journal.append({"path": name, "delete": content is None, "before": self._fields(old)})
            if content is not None:
                _write(self.staged / str(number), content)
                if (self.tree / name).exists():
                    shutil.copymode(self.tree / name, self.staged / str(number))
                elif old and old.mode is not None:
                    (self.staged / str(number)).chmod(old.mode)
        after.interrupted = True
        self._save(after, journal)

        for number, (name, content) in enumerate(writes.items()):
            if content is None:
                (self.tree / name).replace(self.staged / str(number))
            else:
                (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
                (self.staged / str(number)).replace(self.tree / name)
        for name in reversed(after.folders):
            with suppress(OSError):  # Only empty ones go.
                without_links(self.tree, name).rmdir()
        after.folders = [name for name in after.folders if (self.tree / name).exists()]
        after.interrupted = False
        self._save(after, [])
        self.tidy(after)

    def tidy(self, state: State) -> None:
        """Deletes what a finished change no longer needs: everything, once nothing is applied."""
        self._clear_staging()
        if not state.files and not state.patches:
            self._drop_spare()
            self.path.unlink(missing_ok=True)
            if self.folder.exists():
                shutil.rmtree(self.folder)
            return
        contents = (c for record in state.files.values() for c in (record.original, record.applied))
        needed = {_sha256(content) for content in contents if content is not None}
        for blob in self.blobs.iterdir():
            if blob.name not in needed:
                blob.unlink()
        self._keep_spare()

    def _keep_spare(self) -> None:
        if self.spare is None:
            return
        copy = self.spare / self.path.name
        if not copy.exists() or copy.read_bytes() != self.path.read_bytes():
            self._drop_spare()
            shutil.copytree(self.folder, self.spare.with_suffix(".partial")).replace(self.spare)

    def _drop_spare(self) -> None:
        """It is renamed first, so that a kill never leaves half of it."""
        if self.spare:
            partial = self.spare.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            if self.spare.exists():
                shutil.rmtree(self.spare.replace(partial))

    def _clear_staging(self) -> None:
        if self.staged.exists():
            shutil.rmtree(self.staged)

    def _publish(self, path: Path, content: bytes) -> None:
        _write(self.folder / "partial", content)
        (self.folder / "partial").replace(path)

    def _save(self, state: State, journal: list[dict[str, Any]]) -> None:
        files = {name: self._fields(record) for name, record in sorted(state.files.items())}
        document = {"format": FORMAT, **asdict(state), "files": files, "journal": journal}
        self._publish(self.path, json.dumps(document, indent=1).encode())

    def _fields(self, record: Record | None) -> dict[str, Any] | None:
        if record is None:
            return None
        original, applied = self._put(record.original), self._put(record.applied)
        return {"original": original, "applied": applied, "mode": record.mode}

    def _record(self, folder: Path, fields: Mapping[str, Any]) -> Record:
        original, applied = (self._get(folder, fields[key]) for key in ("original", "applied"))
        return Record(original, applied, fields["mode"])

    def _put(self, content: Content) -> str | None:
        if content is None:
            return None
        digest = _sha256(content)
        if not (self.blobs / digest).exists():
            self._publish(self.blobs / digest, content)
        return digest

    def _get(self, folder: Path, digest: str | None) -> Content:
        if digest is None:
            return None
        if re.fullmatch("[0-9a-f]{64}", digest):
            content = (folder / self.blobs.name / digest).read_bytes()
            if _sha256(content) == digest:
                return content
        raise ValueError(f"the saved file {digest} has changed")
