"""stack --fork: a branch for each patch, to open pull requests without write access."""

import re
import shlex
from pathlib import Path
from urllib.parse import quote

from ..errors import OverlayError
from ..series.model import Patch, Series
from .commit import make_commits, record
from .ledger import FORK_PREFIX, Ledger
from .message import GHSTACK, without
from .repo import Repo
from .upstream import pull_request

GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?", re.I)


def _wording(patch: Patch, message: str) -> str:
    """Leaves out ghstack's trailers, which would point to another pull request."""
    return pull_request(patch, without(message, *GHSTACK))


def require_fork(repo: Repo, fork: str, remote: str) -> None:
    if fork not in repo.git("remote").splitlines():
        raise OverlayError(
            f"{repo.folder} has no remote '{fork}'. Add your fork: git remote add NAME URL"
        )
    if fork == remote:
        raise OverlayError(
            f"{fork} cannot be both the fork and upstream. Name upstream's remote with --remote."
        )


def _form(repo: Repo, fork: str, remote: str, target: str, branch: str) -> str:
    """The address of the form that opens a pull request, if both remotes are on GitHub."""
    ours, theirs = (
        GITHUB.fullmatch(repo.ask("remote", "get-url", "--", r)) for r in (fork, remote)
    )
    if not ours or not theirs:
        return ""
    comparison = f"{quote(target)}...{ours[1]}:{quote(branch)}"
    return f"https://github.com/{theirs[1]}/{theirs[2]}/compare/{comparison}?expand=1"


def make_branches(ledger: Ledger, project: Path, series: Series, base: str) -> None:
    """Puts each patch on `base`, above only the patches that it needs."""
    repo, drafts = ledger.repo, []
    for name in series.names:
        branch, part = FORK_PREFIX + name, series.with_needs([name])
        if not repo.ask("check-ref-format", "--branch", branch):
            raise OverlayError(f"git allows no branch '{branch}'. Rename the patch.")
        ledger.require_exported(branch)
        drafts.append((branch, part, make_commits(repo, base, part, _wording)))
    for branch, part, commits in drafts:
        made = record(repo, project, part, commits)
        ledger.move(branch, commits[-1].id, made, check_out=branch == repo.branch())


def print_next_steps(repo: Repo, series: Series, fork: str, remote: str, target: str) -> None:
    print(f"Each patch has a branch for {remote}/{target}:")
    branches = [FORK_PREFIX + name for name in series.names]
    for patch, branch in zip(series.patches, branches, strict=True):
        if needs := series.needs(patch):
            print(f"  waits   {branch}, for {', '.join(need.name for need in needs)}")
        else:
            print(f"  ready   {branch}  {_form(repo, fork, remote, target, branch)}".rstrip())
    push = shlex.join(["git", "push", "--force-with-lease", "--", fork, *branches])
    print(f"Nothing was pushed. To push:\n  cd {shlex.quote(str(repo.folder))} && {push}")
    print("Then open a pull request for each ready branch, and put its address in Forwarded.")
