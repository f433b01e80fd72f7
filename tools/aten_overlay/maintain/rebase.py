"""rebase: moves the series to another commit of PyTorch.

Git rebases fresh commits of the series on a detached HEAD. The branch and the project stay as they
are until every patch has moved. See Note [The checkpoint of a rebase] for recovery after a kill.
"""

import shlex
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from ..errors import OverlayError
from ..pin import Pin
from ..series.actions import count
from ..series.model import Series
from . import checkpoint, message, project, sequencer
from .checkpoint import CONFLICT, UPSTREAM, patch_name
from .commit import base_of, make_commits, record
from .export import export
from .ledger import SERIES, Ledger, Rebase
from .repo import Repo, fetch_command

NOTHING_LEFT = "no patch would be left, so the series was not moved. Use stock PyTorch."


def _report(outcomes: dict[str, str]) -> None:
    for name, outcome in outcomes.items():
        print(f"{outcome:18}{name}", flush=True)


def _plan(ledger: Ledger, repo: Repo, folder: Path, series: Series, ref: str) -> Rebase:
    if not (onto := repo.resolve(ref)):
        remote, _, name = ref.partition("/")
        fetch = fetch_command(remote, name) if name else f"git fetch origin tag {shlex.quote(ref)}"
        raise OverlayError(f"{repo.folder} has no commit '{ref}'. Get it with {fetch}")
    if repo.files(onto, ["version.txt"])["version.txt"].content is None:
        raise OverlayError(f"'{ref}' is not a commit of PyTorch: it lacks version.txt.")
    pin = Pin.load(folder)
    if not (base := repo.resolve(pin.commit)):  # as in a checkout made from an archive
        if why := pin.mismatch(repo.folder):
            raise OverlayError(f"{repo.folder} {why}. Fetch {pin.tag}, or check it out.")
        base = base_of(ledger)
    commits = make_commits(repo, base, series)
    if any(message.values(commit.message, message.NAME) for commit in repo.log("-1", onto)):
        raise OverlayError(f"'{ref}' is a commit of the series. Name one of upstream's.")
    tags = repo.git(
        "for-each-ref", "--format=%(refname:strip=2)", f"--points-at={onto}", "refs/tags"
    )
    tag = ref if ref in tags.split() else [*tags.split(), onto][0]
    result = replace(record(repo, folder, series, commits), base=onto, saved="", new_tag=tag)
    start = repo.branch() or repo.resolve("HEAD")
    return Rebase(start, result, onto, [commit.id for commit in commits])


def _forecast(repo: Repo, plan: Rebase) -> Iterator[tuple[str, str]]:
    """Each patch, with any files in conflict, and the outcome that a rebase would have for it."""
    rebase = deepcopy(plan)
    for commit in checkpoint.remaining(repo, rebase):
        name = patch_name(commit)
        tree, conflicts = sequencer.rehearse(repo, rebase.tip, commit)
        if conflicts and sequencer.has_landed(repo, rebase.result.base, commit.id):
            yield name, UPSTREAM
            continue
        # A tree keeps its markers, so that a later patch to the same lines is in conflict too.
        checkpoint.take(repo, rebase, commit, tree)
        if conflicts:
            yield f"{name}: {', '.join(conflicts)}", CONFLICT
        else:
            yield name, rebase.outcomes[name]


def check(ledger: Ledger, folder: Path, series: Series, ref: str) -> None:
    with ledger.repo.without_writing() as repo:
        outcomes = dict(_forecast(repo, _plan(ledger, repo, folder, series, ref)))
    _report(outcomes)
    if stuck := list(outcomes.values()).count(CONFLICT):
        raise OverlayError(
            f"{count(stuck, 'patch')} would be in conflict on {ref}. Nothing was changed. "
            "Run without --check to resolve each in turn."
        )
    print(f"The series moves to {ref} without a conflict. Nothing was changed.")


def _stop_for_the_user(ledger: Ledger, rebase: Rebase) -> OverlayError:
    rebase.conflicts, rebase.shown = sequencer.conflicts(ledger.repo), True
    ledger.save()
    name = patch_name(checkpoint.remaining(ledger.repo, rebase)[0])
    _report(rebase.outcomes | {name: CONFLICT})
    return OverlayError(
        f"patch {name} is in conflict in {', '.join(rebase.conflicts)}.\nResolve that in "
        f"{ledger.repo.folder}, git add the result, and run rebase --continue; "
        "or run rebase --abort."
    )


def _proceed(ledger: Ledger, folder: Path, rebase: Rebase) -> None:
    repo = ledger.repo
    while rebase.todo:
        stop = sequencer.run(repo, rebase.tip, rebase.todo)
        checkpoint.take_moved(repo, rebase, stop)
        if not stop:
            break
        # This is asked only after a conflict, so that a patch that upstream reverted stays.
        if not sequencer.has_landed(repo, rebase.result.base, stop):
            raise _stop_for_the_user(ledger, rebase)
        sequencer.discard_conflict(repo)
        sequencer.forget(repo, rebase.todo)
        checkpoint.take(repo, rebase, checkpoint.remaining(repo, rebase)[0], None)
    _report(rebase.outcomes)
    if rebase.tip == rebase.result.base:
        _give_up(ledger, rebase)
        raise OverlayError(NOTHING_LEFT)
    ledger.move(SERIES, rebase.tip, rebase.result)
    _finish(ledger, folder)


def _finish(ledger: Ledger, folder: Path) -> None:
    before = Pin.load(folder)
    try:
        export(ledger, folder)
    except OverlayError as error:
        raise OverlayError(
            f"{error}\nThe branch {SERIES} has moved. Once that is mended, export ends the rebase."
        ) from error
    pin = Pin.load(folder)
    print(f"The pin is now {pin.tag}, PyTorch {pin.version}.")
    if pin.commit != before.commit:
        print(f"[debian] in pin.toml still names {pin.archive}: update it to use --fetch debian.")


def start(ledger: Ledger, folder: Path, series: Series, ref: str) -> None:
    project.require_writable(folder)
    ledger.require_ready()
    rebase = _plan(ledger, ledger.repo, folder, series, ref)
    seen = rebase.result.seen
    project.require_replaceable(folder, seen, seen, ledger.exported)
    if all(outcome == UPSTREAM for _, outcome in _forecast(ledger.repo, rebase)):
        _report(dict.fromkeys(series.names, UPSTREAM))
        raise OverlayError(NOTHING_LEFT)
    ledger.rebase = rebase
    ledger.save()
    _proceed(ledger, folder, rebase)


def resume(ledger: Ledger, folder: Path) -> None:
    repo, rebase = ledger.repo, ledger.rebase
    if not rebase:
        if (branch := ledger.current()) and branch.new_tag:
            return _finish(ledger, folder)
        raise OverlayError("no rebase is under way. Start one with --onto REF.")
    commits = rebase.todo
    # A stored checkpoint may name a conflict that is in the work tree, and not say that it is.
    if rebase.shown or (rebase.conflicts and repo.uncommitted()):
        checkpoint.take_resolution(repo, rebase)
        sequencer.forget(repo, commits)
    else:
        sequencer.clean_up(repo, commits)
        rebase.conflicts = []
    ledger.save()
    repo.require_clean()
    _proceed(ledger, folder, rebase)


def _give_up(ledger: Ledger, rebase: Rebase) -> None:
    repo = ledger.repo
    if rebase.conflicts:
        # This is saved first, or else --continue after a kill would take the discarded conflict
        # for a patch that the user has resolved to nothing.
        rebase.shown = False
        ledger.save()
        if not repo.branch() and repo.contains("HEAD", rebase.tip):
            sequencer.discard_conflict(repo)
        sequencer.forget(repo, rebase.todo)
    sequencer.clean_up(repo, rebase.todo)
    if not repo.branch():
        repo.switch(rebase.start)
    ledger.rebase = None
    ledger.save()


def abort(ledger: Ledger) -> None:
    if not ledger.rebase:
        raise OverlayError("no rebase is under way.")
    _give_up(ledger, ledger.rebase)
    print("The rebase is undone.")
