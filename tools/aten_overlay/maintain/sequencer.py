"""Short functions over git rebase, which moves the commits and stops at a conflict."""

import os
from collections.abc import Sequence

from ..errors import OverlayError
from .repo import Commit, Repo

# These override the user's settings that would run a program, change a message or move a branch.
# The committer is a placeholder, since each commit is written again with its author as committer.
SETTINGS = {
    "core.hooksPath": os.devnull,
    "commit.cleanup": "verbatim",
    "commit.gpgSign": "false",
    "maintenance.auto": "false",
    "rebase.autoSquash": "false",
    "rebase.autoStash": "false",
    "rebase.rebaseMerges": "false",
    "rebase.updateRefs": "false",
    "rerere.autoUpdate": "false",
    "submodule.recurse": "false",
    "user.name": "aten-overlay",
    "user.email": "aten-overlay@example.invalid",
}
OVERRIDES = [word for key, value in SETTINGS.items() for word in ("-c", f"{key}={value}")]


def _in_the_way(repo: Repo, commits: Sequence[str]) -> list[str]:
    """The files that these commits add and that git does not track, even if it ignores them."""
    options = ["-r", "-z", "--name-only", "--no-renames", "--diff-filter=A"]
    added = repo.rows("diff-tree", *options, f"{commits[0]}^", commits[-1])
    return repo.uncommitted(*added, untracked=True) if added else []


def run(repo: Repo, onto: str, commits: Sequence[str]) -> str:
    """Rebases a chain of commits on a detached HEAD. Returns the one in conflict, if any."""
    repo.switch("--detach", onto)
    if files := _in_the_way(repo, commits):
        raise OverlayError(
            f"{files[0]} is in the way of a file that the series adds. "
            "Move it, then run rebase --continue."
        )
    options = ["--merge", "--empty=drop", "--no-fork-point", "--onto", onto]
    done = repo.run(*OVERRIDES, "rebase", *options, f"{commits[0]}^", commits[-1])
    if not done.returncode:
        return ""
    if (stop := stopped_at(repo, commits)) and repo.uncommitted():
        return stop
    said = done.stderr.decode(errors="replace").strip()
    raise OverlayError(f"git rebase failed:\n{said}\nMend that, then run rebase --continue.")


def is_rebasing(repo: Repo, commits: Sequence[str]) -> bool:
    """Whether git is in a rebase of these commits, or was killed as it began one."""
    folder = repo.path("rebase-merge")
    if not commits or not folder.is_dir():
        return False
    record = folder / "orig-head"
    return not record.exists() or record.read_text().strip() in ("", commits[-1])


def stopped_at(repo: Repo, commits: Sequence[str]) -> str:
    """The commit that git could not move, if it has stopped at one of these."""
    stop = repo.resolve("REBASE_HEAD") if is_rebasing(repo, commits) else ""
    return stop if stop in commits else ""


def conflicts(repo: Repo) -> list[str]:
    """The files in conflict. A conflict between folders names no file, and is given as a dot."""
    return repo.rows("diff-files", "--name-only", "-z", "--diff-filter=U") or ["."]


def forget(repo: Repo, commits: Sequence[str]) -> None:
    """Ends git's rebase of these commits, if there is one. HEAD and the files stay as they are."""
    if is_rebasing(repo, commits):
        for name in ("REBASE_HEAD", "CHERRY_PICK_HEAD"):
            repo.git("update-ref", "-d", name)
        repo.path("MERGE_MSG").unlink(missing_ok=True)
        repo.git("rebase", "--quit")


def discard_conflict(repo: Repo) -> None:
    repo.git(*OVERRIDES, "reset", "--quiet", "--merge")


def clean_up(repo: Repo, commits: Sequence[str]) -> None:
    """Ends a git rebase that was cut short.

    Its half-made changes are stashed, because the user may have edited those files since.
    """
    if not is_rebasing(repo, commits):
        return
    if files := [*repo.uncommitted(), *_in_the_way(repo, commits)]:
        names = b"".join(os.fsencode(name) + b"\0" for name in files)
        repo.output("update-index", "--add", "--remove", "-z", "--stdin", stdin=names)
        repo.git(*OVERRIDES, "stash", "push", "--message", "Left by an interrupted rebase")
        print("The changes that the interrupted rebase left are kept in git stash.")
    forget(repo, commits)


def has_landed(repo: Repo, upstream: str, commit: str) -> bool:
    """Whether upstream has a commit with the same diff, whatever it has done since."""
    marked = repo.git("rev-list", "--cherry-mark", "--right-only", f"{upstream}...{commit}", "--")
    return f"={commit}" in marked.split()


def rehearse(repo: Repo, onto: str, commit: Commit) -> tuple[str, list[str]]:
    """The tree and the conflicts that moving one commit would give. The work tree is not used."""
    # This commit has the tree of `onto` and the other's parent, which makes that the merge base.
    ours = repo.write(commit.parents[0], [(commit, repo.tree(onto))])[0]
    merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"]
    done = repo.run(*merge, ours.id, commit.id)
    if not done.stdout or done.returncode > 1:
        said = done.stderr.decode(errors="replace").strip()
        raise OverlayError(f"git merge-tree failed (it needs git 2.38 or later):\n{said}")
    tree, *files = os.fsdecode(done.stdout).split("\0")[:-1]
    return tree, files or (["."] if done.returncode else [])
