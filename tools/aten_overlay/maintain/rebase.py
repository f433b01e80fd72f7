"""rebase: moves the series to another commit of PyTorch.

Git merges each patch away from the work tree, which changes only to show a conflict and at the end.
The branch and the project stay as they are until every patch has moved.
"""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from ..errors import OverlayError
from ..pin import Pin
from ..series.actions import count
from ..series.model import Series, name_key
from . import message, project
from .commit import base_of, make_commits, record
from .export import export
from .ledger import SERIES, Ledger, Rebase
from .repo import Commit, Repo, fetch_command

CLEAN, UPSTREAM, CONFLICT = "clean", "already upstream", "in conflict"
RESOLVED, DROPPED = "resolved", "dropped"
MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


def _name(commit: Commit) -> str:
    return message.values(commit.message, message.NAME)[0]


def _has_landed(repo: Repo, onto: str, commit: Commit) -> bool:
    """Whether upstream has a commit with the same diff, whatever it has done since."""
    marked = repo.git("rev-list", "--cherry-mark", "--right-only", f"{onto}...{commit.id}", "--")
    return f"={commit.id}" in marked.split()


def _merge(repo: Repo, rebase: Rebase, commit: Commit) -> tuple[str, list[str]]:
    """The tree of a cherry-pick onto the rebase's tip, and the files in conflict."""
    before = repo.tree(rebase.tip)
    # On the commit's own parent, which thereby is the merge base.
    ours = repo.write(commit.parents[0], [(commit, before)])[0]
    merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"]
    done = repo.run(*merge, ours.id, commit.id)
    if not done.stdout or done.returncode > 1:
        said = done.stderr.decode(errors="replace").strip()
        raise OverlayError(f"git merge-tree failed (it needs git 2.38 or later):\n{said}")
    # Asked only of a conflict, so that a patch which upstream took and reverted stays.
    if done.returncode and _has_landed(repo, rebase.result.base, commit):
        return before, []
    tree, *conflicts = os.fsdecode(done.stdout).split("\0")[:-1]
    # A conflict between folders names no file.
    return tree, conflicts or (["."] if done.returncode else [])


def _take(repo: Repo, rebase: Rebase, commit: Commit, tree: str, outcomes: tuple[str, str]) -> None:
    """Ends a patch's move with this tree. The second outcome is that of an empty change."""
    empty = tree == repo.tree(rebase.tip)
    if not empty:
        above = (other.message for other in repo.log(rebase.tip, f"^{rebase.result.base}"))
        known = {name_key(n) for text in above for n in message.names(text)}
        needs = message.requires(commit.message)
        if (left := [need for need in needs if name_key(need) in known]) != needs:
            commit = replace(commit, message=message.replace(commit.message, "Requires", left))
        rebase.tip = repo.write(rebase.tip, [(commit, tree)])[0].id
    rebase.outcomes[_name(commit)] = outcomes[empty]
    rebase.todo, rebase.conflicts, rebase.shown = rebase.todo[1:], [], False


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


def check(ledger: Ledger, folder: Path, series: Series, ref: str) -> None:
    with ledger.repo.without_writing() as repo:
        rebase = _plan(ledger, repo, folder, series, ref)
        stuck = []
        for commit in repo.log(f"-{len(rebase.todo)}", rebase.todo[-1]):
            tree, conflicts = _merge(repo, rebase, commit)
            if conflicts:
                # With its markers, so that a later patch to the same lines is in conflict too.
                rebase.tip = repo.write(rebase.tip, [(commit, tree)])[0].id
                stuck.append(commit)
                _report({f"{_name(commit)}: {', '.join(conflicts)}": CONFLICT})
            else:
                _take(repo, rebase, commit, tree, (CLEAN, UPSTREAM))
                _report({_name(commit): rebase.outcomes[_name(commit)]})
    if stuck:
        raise OverlayError(
            f"{count(len(stuck), 'patch')} would be in conflict on {ref}. Nothing was changed. "
            "Run without --check to resolve each in turn."
        )
    print(f"The series moves to {ref} without a conflict. Nothing was changed.")


def _show_conflict(ledger: Ledger, rebase: Rebase, commit: Commit) -> OverlayError:
    repo = ledger.repo
    repo.switch("--detach", rebase.tip)
    ledger.save()
    picked = repo.run("cherry-pick", "--no-commit", commit.id)
    if picked.returncode and not repo.uncommitted():
        said = picked.stderr.decode(errors="replace").strip()
        return OverlayError(f"git cherry-pick failed:\n{said}\nMend that, then rebase --continue.")
    rebase.shown = True
    ledger.save()
    _report(rebase.outcomes | {_name(commit): CONFLICT})
    return OverlayError(
        f"patch {_name(commit)} is in conflict in {', '.join(rebase.conflicts)}.\nResolve that in "
        f"{repo.folder}, git add the result, and run rebase --continue; or run rebase --abort."
    )


def _resolution(repo: Repo, rebase: Rebase) -> str:
    """The tree that the user has made of a conflict."""
    if repo.branch() or not repo.contains("HEAD", rebase.tip):
        raise OverlayError(
            f"HEAD has left the rebase, which stopped at {rebase.tip[:10]}. "
            "Run rebase --abort, and start again."
        )
    if unstaged := repo.rows("diff", "--name-only", "-z", "--ignore-submodules"):
        raise OverlayError(f"{unstaged[0]} is not staged. Resolve it, and git add it.")
    tree = repo.git("write-tree")
    for name, file in repo.files(tree, rebase.conflicts).items():
        if MARKER.search(file.content or b""):
            raise OverlayError(f"{name} still has conflict markers. Resolve it, and git add it.")
    return tree


def _proceed(ledger: Ledger, folder: Path, rebase: Rebase) -> None:
    repo = ledger.repo
    while rebase.todo:
        commit = repo.log("-1", rebase.todo[0])[0]
        tree, rebase.conflicts = _merge(repo, rebase, commit)
        if rebase.conflicts:
            raise _show_conflict(ledger, rebase, commit)
        _take(repo, rebase, commit, tree, (CLEAN, UPSTREAM))
    _report(rebase.outcomes)
    if rebase.tip == rebase.result.base:
        _give_up(ledger, rebase)
        raise OverlayError(
            "no patch would be left, so the series was not moved. Use stock PyTorch."
        )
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
    ledger.rebase = rebase
    ledger.save()
    _proceed(ledger, folder, rebase)


def resume(ledger: Ledger, folder: Path) -> None:
    repo, rebase = ledger.repo, ledger.rebase
    if not rebase:
        if (branch := ledger.current()) and branch.new_tag:
            return _finish(ledger, folder)
        raise OverlayError("no rebase is under way. Start one with --onto REF.")
    if rebase.shown or (rebase.conflicts and repo.uncommitted()):
        commit = repo.log("-1", rebase.todo[0])[0]
        _take(repo, rebase, commit, _resolution(repo, rebase), (RESOLVED, DROPPED))
        repo.git("reset", "--soft", rebase.tip)
        ledger.save()
    repo.require_clean()
    _proceed(ledger, folder, rebase)


def _give_up(ledger: Ledger, rebase: Rebase) -> None:
    if not ledger.repo.branch():
        if rebase.conflicts and ledger.repo.contains("HEAD", rebase.tip):
            ledger.repo.git("reset", "--merge")
        ledger.repo.switch(rebase.start)
    ledger.rebase = None
    ledger.save()


def abort(ledger: Ledger) -> None:
    if not ledger.rebase:
        raise OverlayError("no rebase is under way.")
    _give_up(ledger, ledger.rebase)
    print("The rebase is undone.")
