"""A git repository, read and written by plumbing, on which the user's settings have no effect."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..commands import plain_environment
from ..errors import OverlayError
from ..series.rehearse import Content

PLAIN, EXECUTABLE, ABSENT = "100644", "100755", "000000"
# Git sets these for hooks and for rebase --exec, and they would name another repository.
LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
}


def fetch_command(remote: str, branch: str) -> str:
    """The clone that --fetch makes follows no branch, so a bare git fetch would not get one."""
    return shlex.join(["git", "fetch", remote, f"{branch}:refs/remotes/{remote}/{branch}"])


class File(NamedTuple):
    mode: str
    content: Content


@dataclass(frozen=True)
class Commit:
    # As git stores it: Name <address> seconds +zone.
    author: str
    message: str
    id: str = ""
    parents: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return " ".join(self.message.partition("\n\n")[0].split())

    def __str__(self) -> str:
        return f"commit {self.id[:10]} ({self.subject})"


@dataclass(frozen=True)
class Repo:
    folder: Path
    env: Mapping[str, str] = field(
        default_factory=lambda: {k: v for k, v in os.environ.items() if k not in LOCATION}
    )

    @staticmethod
    def checkout(tree: Path) -> "Repo":
        if not (tree / ".git").exists():
            raise OverlayError(
                f"{tree} is not a git checkout. Point --torch-src at a clone of PyTorch, or "
                "make it one: git init, git add --all, git commit."
            )
        return Repo(tree)

    @staticmethod
    @contextmanager
    def temporary() -> Iterator["Repo"]:
        """An empty repository with git's default settings."""
        with tempfile.TemporaryDirectory(prefix="aten-overlay-") as folder:
            repo = Repo(Path(folder), plain_environment() | {"GIT_DIR": folder})
            repo.git("init", "--quiet", "--bare", "--template=")
            yield repo

    @contextmanager
    def without_writing(self) -> Iterator["Repo"]:
        """This repository, with new objects kept elsewhere."""
        objects = json.dumps(str(self.path("objects")), ensure_ascii=False)
        with tempfile.TemporaryDirectory(prefix="aten-overlay-") as folder:
            env = {"GIT_OBJECT_DIRECTORY": folder, "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
            yield Repo(self.folder, {**self.env, **env})

    def run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, input=stdin, capture_output=True
        )

    def output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self.run(*arguments, stdin=stdin)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise OverlayError(f"git failed in {self.folder}:\n{said}")
        return done.stdout

    def git(self, *arguments: str) -> str:
        return os.fsdecode(self.output(*arguments)).removesuffix("\n")

    def rows(self, *arguments: str) -> list[str]:
        """The output of a command that was given -z."""
        return self.git(*arguments).split("\0")[:-1]

    def ask(self, *arguments: str) -> str:
        """Empty if git has no answer."""
        done = self.run(*arguments)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def path(self, name: str) -> Path:
        return self.folder / self.git("rev-parse", "--git-path", name)

    def resolve(self, name: str) -> str:
        return self.ask("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def tip(self, branch: str) -> str:
        return self.resolve(f"refs/heads/{branch}")

    def branch(self) -> str:
        return self.git("branch", "--show-current")

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def trees(self, commits: Iterable[Commit]) -> list[str]:
        return self.git("rev-parse", *(f"{commit.id}^{{tree}}" for commit in commits)).split()

    def contains(self, commit: str, ancestor: str) -> bool:
        return not self.run("merge-base", "--is-ancestor", ancestor, commit).returncode

    def uncommitted(self, *paths: str, untracked: bool = False) -> list[str]:
        """Paths from the top of the work tree."""
        which = ["--untracked-files=all", "--ignored"] if untracked else ["--untracked-files=no"]
        status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", *which]
        return [row[3:] for row in self.rows(*status, "--", *paths)]

    def require_idle(self) -> None:
        folder = self.path("HEAD").parent
        for name, command in UNFINISHED.items():
            if (folder / name).exists():
                raise OverlayError(
                    f"a git {command} is under way in {self.folder}. Finish or abort it first."
                )

    def require_clean(self) -> None:
        self.require_idle()
        if edited := self.uncommitted():
            raise OverlayError(
                f"{self.folder} has uncommitted changes, as in {edited[0]}. "
                "Commit or stash them first."
            )

    def switch(self, *arguments: str) -> None:
        self.git("checkout", "--quiet", "--no-overwrite-ignore", *arguments, "--")

    def log(self, *revisions: str) -> list[Commit]:
        """Oldest first."""
        layout = "--format=%H%x00%P%x00%an <%ae> %ad%x00%B%x00"
        options = ["--reverse", "--topo-order", "--no-commit-header", "--encoding=UTF-8"]
        text = self.git("rev-list", *options, "--date=raw", layout, *revisions, "--")
        rows = (row.split("\0") for row in f"{text}\n".split("\0\n")[:-1])
        return [Commit(who, said, id, tuple(parents.split())) for id, parents, who, said in rows]

    def changed(self, commit: Commit) -> list[str]:
        options = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"]
        return self.rows("diff-tree", *options, commit.parents[0], commit.id)

    def files(self, commit: str, names: Iterable[str]) -> dict[str, File]:
        files = dict.fromkeys(names, File(ABSENT, None))
        listing = self.rows("--literal-pathspecs", "ls-tree", "-z", commit, "--", *files)
        blobs = {}
        for about, name in (row.split("\t", 1) for row in listing):
            mode, kind, id = about.split()
            if name in files:
                files[name] = File(mode, None)
                if kind == "blob":
                    blobs[name] = id
        rest = self.output("cat-file", "--batch", stdin="\n".join(blobs.values()).encode())
        for name in blobs:
            header, _, rest = rest.partition(b"\n")
            size = int(header.split()[2])
            files[name], rest = File(files[name].mode, rest[:size]), rest[size + 1 :]
        return files

    def write(
        self, parent: str, drafts: Sequence[tuple[Commit, Mapping[str, File] | str]]
    ) -> list[Commit]:
        """Stores a chain of commits, each with its changed files or its tree, and moves no ref.

        The committer is the author, at the parent's time, so the same input gives the same ids.
        """
        time = self.git("rev-list", "-1", "--timestamp", parent).split()[0] if parent else "0"
        script = bytearray()

        def add(line: str, data: Content = None) -> None:
            script.extend(os.fsencode(f"{line}\n"))
            if data is not None:
                script.extend(b"data %d\n%b\n" % (len(data), data))

        for mark, (commit, change) in enumerate(drafts, 1):
            add(f"commit refs/aten-overlay/draft\nmark :{mark}\nauthor {commit.author}")
            committer = commit.author.rsplit(" ", 2)[0]
            add(f"committer {committer} {time} +0000", os.fsencode(commit.message))
            if mark == 1 and parent:
                add(f"from {parent}")
            if isinstance(change, str):
                add(f'M 040000 {change} ""')
            else:
                for name, (mode, content) in change.items():
                    path = json.dumps(name, ensure_ascii=False)
                    add(f"D {path}" if content is None else f"M {mode} inline {path}", content)
            add(f"\nget-mark :{mark}")
        add("reset refs/aten-overlay/draft")
        ids = self.output("fast-import", "--quiet", stdin=bytes(script)).decode().split()
        return [
            Commit(commit.author, commit.message, id, (before,))
            for (commit, _), id, before in zip(drafts, ids, [parent, *ids[:-1]], strict=True)
        ]
