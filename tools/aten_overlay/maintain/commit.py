"""apply --commit: one commit for each patch."""

from collections.abc import Callable
from pathlib import Path

from ..errors import OverlayError
from ..series.actions import count
from ..series.model import Patch, Series
from ..series.rehearse import rehearse
from .ledger import SERIES, Branch, Ledger
from .message import NAME, Mail, append, without
from .project import versions
from .repo import ABSENT, PLAIN, Commit, File, Repo


def ownership_problems(series: Series) -> list[str]:
    problems = []
    for name in series.overlay:
        owners = [patch.name for patch in series.patches if name in patch.overlay_files]
        if not owners:
            problems.append(f"overlay/{name} has no owner. Name it in a patch's Overlay-File.")
        elif len(owners) > 1:
            problems.append(f"overlay/{name} belongs to {' and '.join(owners)}. Keep one owner.")
    return problems


def _named(patch: Patch, message: str) -> str:
    return append(without(message, NAME), [f"{NAME}: {patch.name}"])


def base_of(ledger: Ledger) -> str:
    """The commit for the series to stand on: under our branch, or else HEAD."""
    if branch := ledger.current():
        return branch.base
    if head := ledger.repo.resolve("HEAD"):
        return head
    raise OverlayError(f"git finds no commit in {ledger.repo.folder}. Commit its files first.")


def make_commits(
    repo: Repo, base: str, series: Series, word: Callable[[Patch, str], str] = _named
) -> list[Commit]:
    """Touches no ref and no file of the work tree. `word` makes each commit's message."""
    if problems := ownership_problems(series):
        raise OverlayError(problems[0])
    files = repo.files(base, [*series.touches, *series.overlay])
    if taken := [name for name in series.overlay if files[name].mode != ABSENT]:
        raise OverlayError(
            f"commit {base[:10]} already has {taken[0]}, which is in overlay/ too. Check out "
            "the pin without the series, or give the overlay's file another name."
        )
    # For a patch that does not say who wrote it, or when.
    address = repo.ask("config", "user.email") or "unknown@example.invalid"
    user = f"{repo.ask('config', 'user.name') or 'unknown'} <{address}>"
    date = repo.log("-1", base)[0].author.rpartition("> ")[2]
    drafts = []
    for patch in series.patches:
        alone = Series((patch,), {name: series.overlay[name] for name in patch.overlay_files})
        outcome = rehearse(alone, {name: files[name].content for name in patch.touches})
        change = {
            name: File(PLAIN if files[name].mode == ABSENT else files[name].mode, content)
            for name, content in outcome.files.items()
        }
        files |= change
        mail = Mail.read(patch)
        author = f"{mail.author or user} {mail.date or date}"
        drafts.append((Commit(author, word(patch, mail.message)), change))
    return repo.write(base, drafts)


def record(repo: Repo, project: Path, series: Series, commits: list[Commit]) -> Branch:
    """Of a branch with these commits, which were just made from the series."""
    subjects = {name: commit.subject for name, commit in zip(series.names, commits, strict=True)}
    return Branch(
        commits[0].parents[0],
        commits[-1].id,
        repo.trees(commits),
        subjects,
        versions(project, series),
    )


def commit_series(ledger: Ledger, project: Path, series: Series) -> None:
    ledger.require_ready()
    base = base_of(ledger)
    commits = make_commits(ledger.repo, base, series)
    ledger.move(SERIES, commits[-1].id, record(ledger.repo, project, series, commits))
    print(f"The branch {SERIES} has {count(len(commits), 'commit')} on top of {base[:10]}.")
