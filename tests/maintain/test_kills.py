"""A command that stops dead at any write is finished by the next one."""

import itertools
import shutil
from pathlib import Path

import pytest

from aten_overlay.maintain.repo import Repo
from scenario import ALPHA, BETA, HELPER, LINES, changed, snapshot, write


class Killed(BaseException):
    """The commands catch nothing of the kind, so it leaves what a signal would."""


def kills(m, *command):
    """Yields after a kill at each write in turn, every time from the present state."""
    saved = shutil.copytree(m.folder, m.folder.with_name(f"{m.folder.name}-start"))
    for step in itertools.count():
        steps = itertools.count()

        def fatal(function, step=step, steps=steps):
            def call(*arguments, **options):
                if next(steps) == step:
                    raise Killed
                return function(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in [(Path, "replace"), (Path, "unlink"), (Repo, "switch")]:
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
