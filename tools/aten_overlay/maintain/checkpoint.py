"""Reads what git and the user have made of each patch in a rebase into the ledger's checkpoint.

Note [The checkpoint of a rebase]
Git's sequencer moves the commits, but its state cannot replace this record, for three documented
behaviours. A killed rebase is finished by --continue, whereas git strikes a commit off its list
before it moves that commit, and would skip it. Each patch's outcome is reported, which git forgets.
And a rebase that any release has stored in .git/aten-overlay.json can be continued.

So the ledger notes how far git had come whenever it stops, and each run starts a new git rebase
from there. A kill then costs only repeated work.
"""

import re
from dataclasses import replace

from ..errors import OverlayError
from ..series.model import name_key
from . import message, sequencer
from .ledger import Rebase
from .repo import Commit, Repo

CLEAN, UPSTREAM, CONFLICT = "clean", "already upstream", "in conflict"
RESOLVED, DROPPED = "resolved", "dropped"
MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


def patch_name(commit: Commit) -> str:
    return next(iter(message.values(commit.message, message.NAME)), "")


def remaining(repo: Repo, rebase: Rebase) -> list[Commit]:
    return repo.log(f"-{len(rebase.todo)}", rebase.todo[-1])


def _without_lost_needs(repo: Repo, rebase: Rebase, commit: Commit) -> Commit:
    """Removes each Requires that no moved patch answers to, because upstream has that patch."""
    moved = repo.log(rebase.tip, f"^{rebase.result.base}")
    known = {name_key(name) for other in moved for name in message.names(other.message)}
    needs = message.requires(commit.message)
    if (left := [need for need in needs if name_key(need) in known]) == needs:
        return commit
    return replace(commit, message=message.replace(commit.message, "Requires", left))


def take(repo: Repo, rebase: Rebase, commit: Commit, tree: str | None) -> None:
    """Advances past the next patch, which now leads to `tree`. None means that it adds nothing."""
    if tree and tree != repo.tree(rebase.tip):
        draft = _without_lost_needs(repo, rebase, commit)
        rebase.tip = repo.write(rebase.tip, [(draft, tree)])[0].id
        outcome = RESOLVED if rebase.conflicts else CLEAN
    else:
        outcome = DROPPED if rebase.conflicts else UPSTREAM
    rebase.outcomes[patch_name(commit)] = outcome
    rebase.todo, rebase.conflicts, rebase.shown = rebase.todo[1:], [], False


def _committed(repo: Repo, rebase: Rebase, todo: list[Commit]) -> dict[str, str]:
    """By patch, the tree that has been committed for it since the checkpoint."""
    names = [patch_name(commit) for commit in todo]
    trees: dict[str, str] = {}
    last = 0
    for commit in repo.log("HEAD", f"^{rebase.tip}"):
        # A commit that names no patch is the user's resolution of the first one.
        name = patch_name(commit) or names[0]
        if name not in names[last:]:
            raise OverlayError(
                f"{commit} belongs to no patch that was still to move there. Give it a trailer "
                f"{message.NAME}: NAME, or run rebase --abort and start again."
            )
        trees[name], last = repo.tree(commit.id), names.index(name)
    return trees


def take_moved(repo: Repo, rebase: Rebase, stop: str) -> None:
    """Advances to the commit at which git has just stopped, or to the end if there is none."""
    todo = remaining(repo, rebase)
    trees = _committed(repo, rebase, todo)
    for commit in todo[: rebase.todo.index(stop)] if stop else todo:
        take(repo, rebase, commit, trees.get(patch_name(commit)))
    repo.git("update-ref", "HEAD", rebase.tip)


def _staged_tree(repo: Repo, rebase: Rebase, suspects: list[str]) -> str:
    """The tree that the user has made of a conflict. `suspects` may still have markers."""
    if unstaged := repo.rows("diff", "--name-only", "-z", "--ignore-submodules"):
        raise OverlayError(f"{unstaged[0]} is not staged. Resolve it, and git add it.")
    tree = repo.git("write-tree")
    for name, file in repo.files(tree, [*rebase.conflicts, *suspects]).items():
        if MARKER.search(file.content or b""):
            raise OverlayError(f"{name} still has conflict markers. Resolve it, and git add it.")
    return tree


def take_resolution(repo: Repo, rebase: Rebase) -> None:
    """Advances past the conflict, and as far as the user has gone with git rebase --continue."""
    if repo.branch() or not repo.contains("HEAD", rebase.tip):
        raise OverlayError(
            f"HEAD has left the rebase, which stopped at {rebase.tip[:10]}. "
            "Run rebase --abort, and start again."
        )
    if not sequencer.is_rebasing(repo, rebase.todo):
        repo.require_idle()
    todo = remaining(repo, rebase)
    trees = _committed(repo, rebase, todo)
    # Staged changes belong to the patch at which git has stopped, or else to the last one moved.
    stop = sequencer.stopped_at(repo, rebase.todo) if repo.uncommitted() else ""
    reached = [c for c in todo if c.id in (rebase.todo[0], stop) or patch_name(c) in trees][-1]
    is_new_conflict = reached.id == stop != rebase.todo[0]
    suspects = repo.changed(reached) if is_new_conflict else []
    trees[patch_name(reached)] = _staged_tree(repo, rebase, suspects)
    for commit in todo[: todo.index(reached) + 1]:
        if commit is reached and is_new_conflict:
            rebase.conflicts = suspects
        take(repo, rebase, commit, trees.get(patch_name(commit)))
    repo.git("update-ref", "HEAD", rebase.tip)
