"""Which patch each commit of our branches is, and the message that the patch is to have."""

import re
from dataclasses import dataclass, replace

from ..errors import OverlayError
from ..series.model import Patch, name_key
from ..series.paths import check_relative
from . import message
from .ledger import SERIES, Branch
from .message import GHSTACK, NAME, Mail, values
from .repo import Commit, Repo
from .upstream import with_submission


@dataclass(frozen=True)
class Source:
    """A commit, with the message that its patch is to have, and that patch as it is now."""

    name: str
    commit: Commit
    old: Patch | None

    @property
    def file(self) -> str:
        return self.old.file if self.old else f"{self.name}.patch"


def branch_commits(repo: Repo, branch: Branch) -> list[Commit]:
    base = branch.base[:10]
    commits = repo.log("HEAD", f"^{branch.base}")
    unpublished = repo.log(
        "HEAD", f"^{branch.base}", "--not", "--remotes=*/HEAD", "--remotes=*/main"
    )
    if not repo.contains("HEAD", branch.base) or commits != unpublished:
        raise OverlayError(
            f"the branch no longer starts at {base}. Undo the git rebase or pull that moved it "
            "(see git reflog), and use aten-overlay rebase, which updates pin.toml too."
        )
    if not commits:
        raise OverlayError(f"the branch has no commit on top of {base}. Run apply --commit.")
    for commit in commits:
        if len(commit.parents) > 1:
            raise OverlayError(f"{commit} is a merge. Flatten the branch: git rebase {base}")
        if re.match("(fixup|squash|amend)! ", commit.subject):
            raise OverlayError(f"{commit} is still to be folded: git rebase -i --autosquash {base}")
    return [replace(commit, message=message.tidy(commit.message)) for commit in commits]


def _name(commit: Commit) -> str:
    if given := values(commit.message, NAME):
        return check_relative(given[0].removesuffix(".patch"), commit)
    if words := re.findall(r"[^\W_]+", commit.subject.lower()):
        return "-".join(words[:8])
    raise OverlayError(f"{commit} has no words to name its patch by. Add a trailer {NAME}: NAME")


def series_sources(commits: list[Commit], branch: Branch, old: dict[str, Patch]) -> list[Source]:
    sources: dict[str, Source] = {}
    # Each name that a patch has had, before it was renamed or squashed, and its present one.
    aliases: dict[str, str] = {}
    # The names that the patches so far have or provide. A Requires of one of these stays as it is.
    known: set[str] = set()
    for commit in commits:
        name = _name(commit)
        if twin := sources.get(name_key(name)):
            raise OverlayError(
                f"{twin.commit} and {commit} are both patch {name}. "
                f"Give one another name, in a trailer {NAME}: NAME"
            )
        former = [was for was, subject in branch.subjects.items() if subject == commit.subject]
        aliases |= dict.fromkeys(map(name_key, [*former, *values(commit.message, NAME)]), name)
        needs = message.requires(commit.message)
        renamed = [n if name_key(n) in known else aliases.get(name_key(n), n) for n in needs]
        text = message.without(commit.message, NAME)
        for was in branch.submitted.keys() & {name, *former}:
            text = with_submission(text, branch.submitted[was])
        if (others := [need for need in renamed if name_key(need) != name_key(name)]) != needs:
            text = message.replace(text, "Requires", list(dict.fromkeys(others)))
        sources[name_key(name)] = Source(
            name, replace(commit, message=text), old.get(name_key(name))
        )
        known.update(map(name_key, [name, *message.provides(text)]))
    return list(sources.values())


def stack_sources(
    commits: list[Commit], branch: Branch, old: dict[str, Patch], for_ghstack: bool = True
) -> list[Source]:
    """These commits are worded for upstream, so the patches keep their own messages."""
    patches = {title: old.get(name_key(name)) for name, title in branch.subjects.items()}
    sources = []
    for commit in commits:
        if not (patch := patches.pop(commit.subject, None)):
            raise OverlayError(
                f"{commit} has the title of no patch. Restore the title or drop the commit; "
                f"patches are added and reworded on the branch {SERIES}."
            )
        text = Mail.read(patch).message
        if for_ghstack:
            text = with_submission(text, message.trailers(commit.message, *GHSTACK))
        sources.append(Source(patch.name, replace(commit, message=text), patch))
    return sources
