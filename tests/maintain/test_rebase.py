import hashlib
import subprocess

import pytest
from expecttest import assert_expected_inline

from aten_overlay.pin import Pin
from aten_overlay.series.model import load_series
from scenario import ALPHA, BETA, HELPER, KERNEL, LINES, changed, replace, snapshot, write

ONTO = ("--onto", "v2.7.0")
# Upstream has taken the first patch, and has its own line where the second goes.
MIXED = {ALPHA: changed(5, "first"), HELPER: LINES, BETA: changed(5, "theirs")}


def test_a_clean_move_updates_the_patches_and_the_pin(m):
    pin = m.project / "pin.toml"
    tail = '[fingerprint]  # why\nkept = \'old\'  # beside\n"gone.py" = "old"\n'
    write(pin, "\ufeff" + (pin.read_text() + tail).replace("\n", "\r\n"))
    m.save()
    m.git("switch", "-q", "--detach")
    m.release({BETA: changed(3, "context"), "kept": "new\n"})
    assert_expected_inline(
        m.tool("rebase", *ONTO),
        """\
clean             first
clean             second
clean             third
changed  patches/second.patch
changed  pin.toml
The branch aten-overlay is exported: 2 files changed.
The pin is now v2.7.0, PyTorch 2.7.0.
[debian] in pin.toml still names pytorch.orig.tar.xz: update it to use --fetch debian.
""",
    )

    moved = Pin.load(m.project)
    assert (moved.version, moved.tag) == ("2.7.0", "v2.7.0")
    assert moved.commit == m.git("rev-parse", "v2.7.0").strip()
    assert moved.fingerprint == {"kept": hashlib.sha256(b"new\n").hexdigest()}
    assert pin.read_bytes().endswith(b'"  # beside\r\n')
    assert m.subjects("v2.7.0") == ["first", "second", "third"]

    m.git("switch", "-q", "--detach", "v2.7.0")
    m.do("apply")
    assert (m.tree / BETA).read_text() == changed(5, "second", changed(3, "context"))


def test_a_hunk_follows_its_file_and_a_commit_needs_no_tag(m):
    replace(m.project / "pin.toml", "0" * 40, m.git("rev-parse", "HEAD").strip())
    m.save()
    m.git("mv", BETA, "aten/gamma.cpp")
    m.commit("Move", {"version.txt": "2.7.0a0\n"})
    m.do("rebase", "--onto", "main")  # from a checkout that is not the pin
    assert load_series(m.project).patches[1].touches == ("aten/gamma.cpp",)
    assert Pin.load(m.project).tag == m.git("rev-parse", "main").strip()


def test_check_reports_each_patch_and_writes_nothing(m):
    m.release(MIXED)
    before = m.state(), snapshot(m.tree / ".git")
    assert_expected_inline(
        m.tool("rebase", *ONTO, "--check"),
        """\
already upstream  first
in conflict       second: aten/src/ATen/beta.cpp
clean             third
aten-overlay: 1 patch would be in conflict on v2.7.0. Nothing was changed. Run without --check to resolve each in turn.
[exit 1]
""",
    )
    assert (m.state(), snapshot(m.tree / ".git")) == before
    assert "without a conflict" in m.do("rebase", "--onto", "v2.6.0", "--check")


def test_a_conflict_is_resolved_and_continued(m):
    m.release(MIXED)
    before = snapshot(m.project, times=True)
    assert_expected_inline(
        m.tool("rebase", *ONTO),
        """\
already upstream  first
in conflict       second
aten-overlay: patch second is in conflict in aten/src/ATen/beta.cpp.
Resolve that in .../py torch, git add the result, and run rebase --continue; or run rebase --abort.
[exit 1]
""",
    )
    assert snapshot(m.project, times=True) == before
    for command in (["export"], ["apply", "--commit", "--force"], ["rebase", *ONTO]):
        assert "is under way" in m.refuses(*command)
    assert f"{BETA} is not staged" in m.refuses("rebase", "--continue")
    m.git("add", BETA)
    assert "still has conflict markers" in m.refuses("rebase", "--continue")

    write(m.tree / BETA, changed(5, "theirs and second"))
    m.git("add", BETA)
    assert_expected_inline(
        m.tool("rebase", "--continue"),
        """\
already upstream  first
resolved          second
clean             third
deleted  overlay/aten/src/ATen/helper.h
deleted  patches/first.patch
changed  patches/second.patch
changed  patches/series
changed  patches/third.patch
changed  pin.toml
The branch aten-overlay is exported: 6 files changed.
The pin is now v2.7.0, PyTorch 2.7.0.
[debian] in pin.toml still names pytorch.orig.tar.xz: update it to use --fetch debian.
""",
    )
    assert "-theirs\n+theirs and second\n" in m.text("second")
    assert "Requires" not in m.text("third")
    assert (m.subjects("v2.7.0"), m.git("status", "--short")) == (["second", "third"], "")
    assert "no rebase is under way" in m.refuses("rebase", "--continue")


def test_conflicts_in_turn_one_committed_and_one_resolved_to_nothing(m):
    m.release({BETA: changed(5, "theirs"), ALPHA: changed(7, "theirs")})
    assert "patch second is in conflict" in m.tool("rebase", *ONTO)
    m.git("checkout", "HEAD", BETA)
    assert "patch third is in conflict" in m.tool("rebase", "--continue")
    m.commit("by hand", {ALPHA: changed(7, "both", changed(5, "first"))})
    assert "dropped           second\nresolved          third\n" in m.do("rebase", "--continue")
    assert m.subjects("v2.7.0") == load_series(m.project).names == ["first", "third"]


@pytest.mark.parametrize("committed", [False, True])
def test_abort_goes_back_to_the_start(m, committed):
    m.release(MIXED)
    if committed:
        m.do("apply", "--commit")
    tree, refs = snapshot(m.tree), m.state()[2]
    assert "in conflict" in m.tool("rebase", *ONTO)
    m.do("rebase", "--abort")
    assert (snapshot(m.tree), m.state()[2]) == (tree, refs)
    assert "no rebase is under way" in m.refuses("rebase", "--abort")


def test_work_in_the_project_holds_the_end_back(m):
    m.release({BETA: changed(5, "theirs")})
    replace(m.project / "pin.toml", "unused", "edited")
    assert "overwritten:\n  pin.toml\n" in m.refuses("rebase", *ONTO)
    replace(m.project / "pin.toml", "edited", "unused")

    m.tool("rebase", *ONTO)
    replace(m.project / "patches/second.patch", "The reason", "Meanwhile")
    m.commit("resolved", {BETA: changed(5, "both")})
    assert "export ends the rebase" in m.tool("rebase", "--continue")
    assert "Meanwhile" in m.text("second") and Pin.load(m.project).version == "2.6.0"
    replace(m.project / "patches/second.patch", "Meanwhile", "The reason")
    m.do("export")
    assert "+both" in m.text("second") and Pin.load(m.project).version == "2.7.0"


def test_what_cannot_be_moved(m):
    assert "'v9'. Get it with git fetch origin tag v9\n" in m.refuses("rebase", "--onto", "v9")
    assert "git fetch up main:refs/remotes/up/main\n" in m.refuses("rebase", "--onto", "up/main")
    assert "--check goes with --onto" in m.refuses("rebase", "--abort", "--check")
    m.do("apply", "--commit")
    assert "is a commit of the series" in m.refuses("rebase", "--onto", "HEAD")
    m.git("commit", "-q", "--allow-empty", "-m", "mine")
    assert "not exported" in m.refuses("rebase", "--onto", "v2.6.0")


def test_patches_that_landed_and_were_changed_or_reverted_since(m):
    m.do("apply", "--commit")
    m.git("switch", "-q", "main")
    m.commit("Later", {"later.txt": "x\n"})
    m.git("cherry-pick", "v2.6.0..aten-overlay")
    m.commit("Improve", {HELPER: "upstream's now\n"})
    m.git("switch", "-q", "aten-overlay")
    assert "no patch would be left" in m.refuses("rebase", "--onto", "main")

    m.git("switch", "-q", "main")
    m.commit("Revert second", {BETA: LINES})
    m.git("switch", "-q", "aten-overlay")
    m.do("rebase", "--onto", "main")
    assert load_series(m.project).names == ["second"]


def test_git_knows_of_the_rebase_and_may_finish_it(m):
    m.release(MIXED)
    m.tool("rebase", *ONTO)
    assert "rebase in progress" in m.git("status")
    m.commit("by hand", {BETA: changed(5, "both")})
    m.git("rebase", "--continue")
    assert "resolved          second\nclean             third\n" in m.do("rebase", "--continue")
    assert m.subjects("v2.7.0") == ["second", "third"] and "+both" in m.text("second")
    assert "Requires" not in m.text("third")


@pytest.mark.parametrize(("step", "outcome"), [("--continue", "resolved"), ("--skip", "dropped")])
def test_git_may_go_on_to_the_next_conflict(m, step, outcome):
    m.release({BETA: changed(5, "theirs"), ALPHA: changed(7, "theirs")})
    m.tool("rebase", *ONTO)
    write(m.tree / BETA, changed(5, "both"))
    m.git("add", BETA)
    with pytest.raises(subprocess.CalledProcessError):
        m.git("rebase", step)
    m.git("add", ALPHA)
    assert f"{ALPHA} still has conflict markers" in m.refuses("rebase", "--continue")
    write(m.tree / ALPHA, changed(7, "both", changed(5, "first")))
    m.git("add", ALPHA)
    assert f"{outcome:18}second\nresolved          third\n" in m.do("rebase", "--continue")
    assert "+both" in m.text("third")
    assert ("second" in load_series(m.project).names) == (outcome == "resolved")


def test_a_commit_of_no_patch_and_an_abort_with_git(m):
    m.release(MIXED)
    m.tool("rebase", *ONTO)
    m.git("rebase", "--abort")
    assert "HEAD has left the rebase" in m.refuses("rebase", "--continue")
    m.do("rebase", "--abort")
    assert m.git("branch", "--show-current") == "main\n"

    m.tool("rebase", *ONTO)
    m.git("rebase", "--skip")
    m.commit("Extra", {"extra.txt": "x\n"})
    assert "(Extra) belongs to no patch" in m.refuses("rebase", "--continue")


def test_the_users_settings_and_hooks_change_nothing(m):
    replace(m.project / "patches/third.patch", "The reason.", "#123 is the reason.")
    m.save()
    m.release({BETA: changed(5, "theirs")})
    m.do("apply", "--commit")
    m.git("branch", "kept", "HEAD~2")
    refs = m.state()[2][0]
    for setting in ("rebase.updateRefs", "rebase.autoSquash", "commit.gpgSign"):
        m.git("config", setting, "true")
    m.git("config", "rebase.backend", "apply")
    m.git("config", "commit.cleanup", "strip")
    for hook in ("pre-rebase", "prepare-commit-msg"):
        write(m.tree / ".git/hooks" / hook, "#!/bin/sh\nexit 1\n")
        (m.tree / ".git/hooks" / hook).chmod(0o755)
    assert "patch second is in conflict" in m.tool("rebase", *ONTO)
    assert m.state()[2][0] == refs
    m.git("checkout", "HEAD", BETA)
    m.do("rebase", "--continue")
    assert "#123 is the reason." in m.text("third")
    assert m.git("rev-parse", "kept~1") == m.git("rev-parse", "v2.6.0")


def test_an_ignored_file_is_not_overwritten(m):
    m.release({})
    write(m.tree / ".git/info/exclude", "kernel.h\n")
    write(m.tree / KERNEL, "mine\n")
    assert f"{KERNEL} is in the way" in m.tool("rebase", *ONTO)
    assert (m.tree / KERNEL).read_text() == "mine\n"
    (m.tree / KERNEL).unlink()
    m.do("rebase", "--continue")
    assert m.subjects("v2.7.0") == ["first", "second", "third"]
