"""Runs that are killed, and runs that meet."""

import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

from aten_overlay.locking import locked
from scenario import BETA, HELPER, LINES, changed, diff, replace, snapshot, write

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")


def killed_at(step, s, *flags):
    """Runs the tool, with a SIGKILL just before its step-th change to the tree. Says if it died."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def kill(event, arguments):
            changes = event in CHANGES or (event == "open" and arguments[1] == "x")
            # rmtree names files relative to their folder.
            outside = str(arguments[:1]).count("/") and str(s.tree) not in str(arguments[:1])
            if changes and not outside and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill)
        try:
            os._exit(s.call("apply", *flags).returncode)
        finally:
            os._exit(99)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("job", ["apply", "update", "revert"])
def test_the_next_run_repairs_a_kill_at_any_step(s, job):
    pristine = snapshot(s.tree)
    if job != "apply":
        s.ok()
    if job == "update":  # One file changes, one goes and one comes.
        s.patch("second", diff(BETA, LINES, changed(9, "second")))
        s.patch("first", (s.project / "patches/first.patch").read_text().partition("\n---\n")[2])
        (s.project / "overlay" / HELPER).unlink()
        write(s.project / "overlay/other/file.h", "other\n")
    start = shutil.copytree(s.tree, s.folder / "start")
    s.ok()
    applied = snapshot(s.tree, state=False)

    for step in itertools.count():
        shutil.rmtree(s.tree)
        shutil.copytree(start, s.tree)
        if not killed_at(step, s, *(["--revert"] if job == "revert" else [])):
            break
        killed = shutil.copytree(s.tree, s.folder / f"killed-{step}")
        s.ok()
        assert snapshot(s.tree, state=False) == applied
        s.ok("--revert")
        assert snapshot(s.tree) == pristine

        # An edit made between the kill and its repair is kept too.
        shutil.rmtree(s.tree)
        killed.rename(s.tree)
        replace(s.tree / BETA, "line 25\n", "mine\n")
        s.ok("--revert")
        assert (s.tree / BETA).read_text() == changed(25, "mine")
        write(s.tree / BETA, LINES)
        assert snapshot(s.tree) == pristine
    assert step > 15


def test_a_second_run_waits_for_the_first(s):
    before = snapshot(s.tree)
    with locked(s.tree):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        runs = [subprocess.Popen(s.command(), **pipes) for _ in range(2)]
        assert all("waiting for another run" in run.stderr.readline() for run in runs)
        assert snapshot(s.tree) == before
    endings = sorted(run.communicate()[0].rpartition(": ")[2] for run in runs)
    assert endings == ["0 files changed.\n", "4 files changed.\n"]
