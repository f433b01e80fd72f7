"""What we know of our branches in a checkout, kept in its git folder. See docs/formats.md."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import OverlayError, check_format
from ..series.state import Store
from .project import Versions, publish
from .repo import Repo

FORMAT = 1
SERIES, STACK = "aten-overlay", "aten-overlay-stack"
# The branches of stack --fork have this before the name of their patch.
FORK_PREFIX = "aten-overlay-pr/"


@dataclass
class Branch:
    base: str
    # The last commit that the project holds everything of.
    saved: str
    # The trees of the commits up to that one.
    trees: list[str]
    # The subject of each patch, by the patch's name.
    subjects: dict[str, str]
    # The contents of the project's files that the branch descends from.
    seen: Versions
    # Set from the end of a rebase until pin.toml names this tag.
    new_tag: str = ""
    # By patch, the trailers that ghstack has written on the stack since this branch was made.
    submitted: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Rebase:
    """How far git had come when it last stopped. See Note [The checkpoint of a rebase]."""

    # The branch, or else the commit, to return to.
    start: str
    # The record that the branch gets at the end.
    result: Branch
    # The last commit that has moved, and the commits that git has yet to put on top of it.
    tip: str
    todo: list[str]
    outcomes: dict[str, str] = field(default_factory=dict)
    # The files in conflict for todo[0], and whether git has put them in the work tree.
    conflicts: list[str] = field(default_factory=list)
    shown: bool = False


class Ledger:
    def __init__(self, tree: Path) -> None:
        self.repo = Repo.checkout(tree)
        self.path = tree / self.repo.git("rev-parse", "--git-common-dir") / "aten-overlay.json"
        self.branches: dict[str, Branch] = {}
        self.exported: Versions = {}
        self.rebase: Rebase | None = None
        if self.path.exists():
            try:
                self._load(json.loads(self.path.read_bytes()))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise OverlayError(
                    f"{self.path} is damaged ({error!r}). Delete it, rename the branch {SERIES}, "
                    "run apply --commit on the pin, and cherry-pick what you had not exported."
                ) from error

    def _load(self, document: dict[str, Any]) -> None:
        check_format(self.path, document["format"], FORMAT)
        self.branches = {name: Branch(**fields) for name, fields in document["branches"].items()}
        self.exported = dict(document["exported"])
        if rebase := document["rebase"]:
            self.rebase = Rebase(**rebase | {"result": Branch(**rebase["result"])})
        if (move := document["move"]) and self.repo.tip(move["name"]) != move["from"]:
            self.branches[move["name"]], self.rebase = Branch(**move["branch"]), None

    def save(self, move: dict[str, Any] | None = None) -> None:
        document = {
            "format": FORMAT,
            "branches": {name: asdict(branch) for name, branch in self.branches.items()},
            "exported": self.exported,
            "rebase": self.rebase and asdict(self.rebase),
            "move": move,
        }
        publish(self.path, json.dumps(document, indent=1).encode())

    def current(self) -> Branch | None:
        return self.branches.get(self.repo.branch())

    def require_no_rebase(self) -> None:
        if self.rebase:
            raise OverlayError(
                "a rebase of the series is under way. Run aten-overlay rebase with --continue "
                "or --abort first."
            )

    def require_exported(self, name: str) -> None:
        tip, branch = self.repo.tip(name), self.branches.get(name)
        if tip and not branch:
            raise OverlayError(
                f"{self.repo.folder} has a branch {name} that aten-overlay did not make. "
                f"Rename it: git branch -m {name} NEW-NAME"
            )
        if tip and branch and tip not in (branch.saved, branch.base):
            raise OverlayError(
                f"the branch {name} has commits that are not exported. Run aten-overlay export "
                f"on it, or set it aside: git branch -m {name} NEW-NAME"
            )

    def require_ready(self) -> None:
        """Refuses unless our branches can be made again without losing anything."""
        self.require_no_rebase()
        if Store(self.repo.folder).load().files:
            raise OverlayError(
                f"the series is applied to {self.repo.folder} without commits. "
                "Run apply --revert first."
            )
        self.repo.require_clean()
        self.require_exported(SERIES)
        self.require_exported(STACK)

    def move(self, name: str, tip: str, branch: Branch, check_out: bool = True) -> None:
        """Points the branch at `tip`. After a kill, its ref tells which record holds."""
        self.save({"name": name, "from": self.repo.tip(name), "branch": asdict(branch)})
        try:
            if check_out:
                self.repo.switch("-B", name, tip)
            else:
                self.repo.git("branch", "--force", name, tip)
        except OverlayError:
            self.save()
            raise
        self.branches[name], self.rebase = branch, None
        self.save()
