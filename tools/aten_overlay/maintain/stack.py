"""stack: a branch for ghstack to submit, or branches to push to a fork."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..errors import OverlayError
from ..series.actions import count
from ..series.model import Series
from .commit import base_of, make_commits, record
from .fork import make_branches, print_next_steps, require_fork
from .ledger import STACK, Ledger
from .message import Mail, values
from .repo import Repo, fetch_command
from .upstream import pull_request

# Upstream takes no stack of more pull requests than this.
LONGEST_STACK = 9


def _target(repo: Repo, remote: str, given: str | None) -> str:
    """The branch that the pull requests are to be merged into."""
    prefix = f"refs/remotes/{remote}/"
    default = repo.ask("symbolic-ref", f"{prefix}HEAD").removeprefix(prefix) or "main"
    name = (given or default).removeprefix(f"{remote}/")
    if not repo.resolve(prefix + name):
        raise OverlayError(
            f"{repo.folder} has no branch {remote}/{name}. Name another with --base or --remote, "
            f"or get it: {fetch_command(remote, name)}"
        )
    return name


def _first_stack(series: Series) -> tuple[Series, list[str]]:
    """As many patches as fit, fixes first, of those that upstream has a use for; and the rest."""
    useful = [
        patch.name
        for patch in sorted(series.patches, key=lambda patch: not patch.is_fix)
        if not patch.needless_since
        and "not-needed" not in map(str.lower, values(Mail.read(patch).message, "Forwarded"))
    ]
    if not useful:
        raise OverlayError(
            "every patch says Forwarded: not-needed or Needless-Since. Name those to send anyway."
        )
    names: list[str] = []
    for name in useful:
        if len(longer := series.with_needs([*names, name]).names) <= LONGEST_STACK:
            names = longer
    if not names:
        raise OverlayError(f"no patch fits in a stack of {LONGEST_STACK} with those that it needs.")
    return series.with_needs(names), [name for name in useful if name not in names]


def _print_limit(chosen: Series, waiting: Sequence[str]) -> None:
    limit = f"Upstream takes at most {LONGEST_STACK} patches at a time"
    if waiting:
        print(f"{limit}. These wait: {', '.join(waiting)}")
    elif len(chosen.patches) > LONGEST_STACK:
        print(f"{limit}, and these are {len(chosen.patches)}. Send those that they need first.")


def stack(
    ledger: Ledger,
    project: Path,
    series: Series,
    names: Sequence[str],
    remote: str,
    target: str | None,
    fork: str | None,
) -> None:
    repo = ledger.repo
    chosen, waiting = (series.only(names), []) if names else _first_stack(series)
    if fork is not None:
        require_fork(repo, fork, remote)
    ledger.require_ready()
    base, target = base_of(ledger), _target(repo, remote, target)
    if foreign := repo.log(base, f"^refs/remotes/{remote}/{target}"):
        sender = "each pull request would hold" if fork else "ghstack would submit"
        raise OverlayError(
            f"the series stands on {count(len(foreign), 'commit')} that {remote}/{target} lacks, "
            f"such as {foreign[-1]}, and {sender} those too.\n"
            f"Move the series first: aten-overlay rebase --onto {remote}/{target}"
        )
    commits = make_commits(repo, base, chosen, pull_request)
    titles = [commit.subject for commit in commits]
    if twice := [title for title in titles if titles.count(title) > 1]:
        raise OverlayError(f"two patches would have the title '{twice[0]}'. Reword one.")
    _print_limit(chosen, waiting)
    if fork:
        make_branches(ledger, project, chosen, base)
        return print_next_steps(repo, chosen, fork, remote, target)
    ledger.move(STACK, commits[-1].id, record(repo, project, chosen, commits))

    print(f"The branch {STACK} has {count(len(commits), 'commit')} for {remote}/{target}:")
    for commit in commits:
        print(
            f"  {'update' if values(commit.message, 'Pull-Request') else 'new':8}{commit.subject}"
        )
    submit = shlex.join(["ghstack", "submit", "--base", target])
    print(f"Nothing was pushed. To submit:\n  cd {shlex.quote(str(repo.folder))} && {submit}")
    print("Then run aten-overlay export, so that the next submit updates the same pull requests.")
