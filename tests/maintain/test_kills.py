"""A command that stops dead at any write is finished by the next one."""

import itertools
import shutil
import signal
import sys
from pathlib import Path

import pytest

from aten_overlay.maintain.repo import Repo
from aten_overlay.series.model import load_series
from scenario import ALPHA, BETA, HELPER, KERNEL, LINES, changed, snapshot, write

# The commands of git that write, other than checkout, at each of which a run is killed too.
GIT_WRITES = {"rebase", "reset", "update-ref", "--force"}


class Killed(BaseException):
    """The commands catch nothing of the kind, so it leaves what a signal would."""


def kills(m, *command):
    """Yields after a kill at each write in turn, every time from the present state."""
    saved = shutil.copytree(m.folder, m.folder.with_name(f"{m.folder.name}-start"))
    for step in itertools.count():
        steps = itertools.count()

        def fatal(function, step=step, steps=steps):
            def call(*arguments, **options):
                writes = function.__name__ != "run" or GIT_WRITES.intersection(arguments[1:])
                if writes and next(steps) == step:
                    raise Killed
                return function(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in (Path, "replace"), (Path, "unlink"), (Repo, "switch"), (Repo, "run"):
                patch.setattr(owner, name, fatal(getattr(owner, name)))
            try:
                m.tool(*command)
            except Killed:
                pass
            else:
                assert step > 2
                return
        yield
        shutil.rmtree(m.folder)
        shutil.copytree(saved, m.folder)


def test_apply_commit(m):
    m.do("apply", "--commit")
    write(m.project / "overlay" / HELPER, "newer\n")
    m.save()
    for _ in kills(m, "apply", "--commit"):
        m.tool("export")  # must not take the old commits for the new
        m.do("apply", "--commit")
        assert (m.tree / HELPER).read_text() == "newer\n"


def test_export(m):
    m.do("apply", "--commit")
    m.pick("HEAD~1", "HEAD~2")
    m.git("mv", HELPER, "aten/moved.h")
    m.git("commit", "-q", "--amend", "--no-edit")
    repaired = []
    for _ in kills(m, "export"):
        m.do("export")
        repaired.append(snapshot(m.project))
    assert repaired == [snapshot(m.project)] * len(repaired)


def test_the_way_to_a_conflict(m):
    m.release({ALPHA: changed(5, "theirs")})
    for _ in kills(m, "rebase", "--onto", "v2.7.0"):
        if "no rebase is under way" in m.tool("rebase", "--continue"):
            m.tool("rebase", "--onto", "v2.7.0")
        assert "<<<<<<<" in (m.tree / ALPHA).read_text()
        m.do("rebase", "--abort")
        assert (m.tree / ALPHA).read_text() == LINES


def test_a_resolution_is_not_lost(m):
    m.release({BETA: changed(5, "theirs")})
    m.tool("rebase", "--onto", "v2.7.0")
    write(m.tree / BETA, changed(5, "both"))
    m.git("add", BETA)
    repaired = []
    for _ in kills(m, "rebase", "--continue"):
        m.do("rebase", "--continue")
        repaired.append(snapshot(m.project))
    assert repaired == [snapshot(m.project)] * len(repaired)
    assert "+both" in m.text("second")


def test_an_abort_drops_no_patch(m):
    m.release({BETA: changed(5, "theirs")})
    m.tool("rebase", "--onto", "v2.7.0")
    for _ in kills(m, "rebase", "--abort"):
        assert "[exit 1]" in m.tool("rebase", "--continue")
        m.do("rebase", "--abort")
        assert (m.git("status", "--short", "--branch"), m.subjects()) == ("## main\n", [])


def test_the_branches_for_a_fork(m):
    m.git("update-ref", "refs/remotes/origin/main", "main")
    m.git("remote", "add", "mine", m.folder / "fork")
    m.do("stack", "--fork", "mine", "first")
    write(m.project / "overlay" / HELPER, "newer\n")
    m.save()
    for _ in kills(m, "stack", "--fork", "mine", "third"):
        m.do("stack", "--fork", "mine", "third")
        assert m.git("show", f"aten-overlay-pr/first:{HELPER}") == "newer\n"


# A filter that git runs as it writes a file. It ends that git, the first time only.
FILTER = """#!{python} -S
import os, sys
if os.path.exists({flag!r}):
    os.remove({flag!r})
    os.kill(os.getppid(), {signal})
sys.stdout.buffer.write(sys.stdin.buffer.read())
"""


@pytest.mark.parametrize(
    ("number", "step"),
    [(signal.SIGKILL, "--continue"), (signal.SIGTERM, "--continue"), (signal.SIGTERM, "--abort")],
)
def test_git_itself_dies_in_the_middle_of_a_patch(m, number, step):
    m.release({BETA: changed(20, "theirs")})
    program, flag = m.folder / "filter", m.folder / "flag"
    write(flag, "")
    write(program, FILTER.format(python=sys.executable, flag=str(flag), signal=int(number)))
    program.chmod(0o755)
    m.git("config", "filter.fatal.smudge", program)
    write(m.tree / ".git/info/attributes", f"{KERNEL} filter=fatal\n")
    assert "git rebase failed" in m.tool("rebase", "--onto", "v2.7.0")
    assert (m.tree / ALPHA).read_text() == changed(6, "third", changed(5, "first"))
    if number == signal.SIGKILL:
        assert "index.lock" in m.tool("rebase", step)
        (m.tree / ".git/index.lock").unlink()

    write(m.tree / BETA, "an edit after the kill\n")
    assert "kept in git stash" in m.do("rebase", step)
    assert m.git("show", f"stash:{BETA}") == "an edit after the kill\n"
    assert m.git("status", "--short") == "" and "rebase" not in m.git("status")
    names = load_series(m.project).names
    assert names == ["first", "second", "third"]
    assert m.subjects("v2.7.0") == (names if step == "--continue" else [])
