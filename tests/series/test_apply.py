import os
import shutil

import pytest
from expecttest import assert_expected_inline

from scenario import (
    ALPHA,
    BETA,
    HELPER,
    KERNEL,
    LINES,
    changed,
    diff,
    git,
    replace,
    snapshot,
    write,
)

APPLIED_ALPHA = changed(6, "third", changed(5, "first"))


@pytest.mark.parametrize("checkout", [False, True])
def test_apply_then_revert_restores_every_byte(s, checkout):
    if checkout:
        s.commit_tree()
    before = snapshot(s.tree)
    assert_expected_inline(
        s.run(),
        """\
3 patches and 2 overlay files are applied: 4 files changed.
""",
    )
    assert (s.tree / ALPHA).read_text() == APPLIED_ALPHA
    assert (s.tree / KERNEL).read_text() == "kernel\n"
    assert (s.tree / BETA).stat().st_mode & 0o777 == 0o750
    if checkout:
        assert ".aten-overlay" not in git(s.tree, "status", "--short")
    assert_expected_inline(
        s.run("--revert"),
        """\
Nothing is applied now: 4 files restored.
""",
    )
    assert snapshot(s.tree) == before


def test_check_status_and_a_second_run_touch_no_file(s):
    for _ in range(2):
        before = snapshot(s.tree, times=True)
        s.ok("--check"), s.ok("--status"), s.ok("--revert", "--check")
        assert snapshot(s.tree, times=True) == before
        s.ok()
    assert snapshot(s.tree, times=True) == before


def test_the_script_needs_nothing_installed(s):
    for flags in (("--check",), ("--fetch",), ("--status",), ("--revert",), ("--status",)):
        s.ok(*flags, cwd=s.folder)
    assert s.run("--only", "fourth", cwd=s.folder).endswith("[exit 1]\n")


def test_a_changed_series_rewrites_only_what_differs(s):
    s.ok()
    before = snapshot(s.tree, times=True, state=False)
    s.patch("second", diff(BETA, LINES, changed(9, "second")))
    assert_expected_inline(
        s.run("--status"),
        """\
applied     first
applied     second
applied     third
Series HASH has changed since: apply it again.
""",
    )
    s.ok()
    after = snapshot(s.tree, times=True, state=False)
    assert [name for name in after if after[name] != before[name]] == [BETA]
    assert (s.tree / BETA).read_text() == changed(9, "second")


def test_only_takes_what_a_patch_needs_and_drops_the_rest(s):
    s.ok()
    s.ok("--only", "THIRD.patch")
    assert_expected_inline(
        s.run("--status"),
        """\
applied     first
not applied second
applied     third
Series HASH is up to date.
""",
    )
    assert (s.tree / BETA).read_text() == LINES
    s.ok("--only", "second")
    assert not (s.tree / "aten/src/ATen/new").exists() and not (s.tree / HELPER).exists()
    assert_expected_inline(
        s.refused("--only", "fourth"),
        """\
aten-overlay: the series has no patch 'fourth'. It has: first, second, third
[exit 1]
""",
    )


def test_a_conflict_in_a_later_patch_changes_nothing(s):
    replace(s.tree / BETA, "line 5\n", "mine\n")
    assert_expected_inline(
        s.refused(),
        """\
aten-overlay: patch second does not apply at aten/src/ATen/beta.cpp:2
Nothing was changed. Undo the tree's own edit there (git diff shows it), update the patch, or leave it out with --only.
[exit 1]
""",
    )
    assert s.refused("--check") == s.refused()


def test_a_patch_may_add_and_delete_files(s):
    before = snapshot(s.tree)
    s.patch("second", diff(BETA, LINES, "") + diff("a b/new.txt", "", "new\n"))
    s.ok()
    assert not (s.tree / BETA).exists() and (s.tree / "a b/new.txt").read_text() == "new\n"
    s.ok("--revert")
    assert snapshot(s.tree) == before


def test_a_change_that_the_tree_already_has_stays_its_own(s):
    write(s.tree / BETA, changed(5, "second"))
    assert "already has the changes of patch second" in s.ok()
    s.ok("--revert")
    assert (s.tree / BETA).read_text() == changed(5, "second")


def test_a_copied_tree_carries_its_state(s):
    before = snapshot(s.tree)
    s.ok()
    assert str(s.folder).encode() not in (s.tree / ".aten-overlay/state.json").read_bytes()
    s.tree = shutil.copytree(s.tree, s.folder / "copy")
    shutil.rmtree(s.project)
    s.ok("--revert")
    assert snapshot(s.tree) == before


def test_git_settings_and_an_enclosing_repository_do_not_matter(s):
    git(s.folder, "init", "-q")
    write(s.folder / "config", "[core]\nautocrlf = true\n[apply]\nwhitespace = error\n")
    s.patch("second", diff(BETA, LINES, changed(5, "space at the end ")))
    settings = {"GIT_CONFIG_GLOBAL": str(s.folder / "config"), "TMPDIR": str(s.folder)}
    s.ok(env=os.environ | settings)
    assert (s.tree / BETA).read_bytes() == changed(5, "space at the end ").encode()


def test_a_crlf_checkout_keeps_its_endings(s):
    write(s.tree / ALPHA, LINES.replace("\n", "\r\n"))
    s.ok()
    assert (s.tree / ALPHA).read_bytes() == APPLIED_ALPHA.replace("\n", "\r\n").encode()


class TestUserEdits:
    def test_one_made_before_survives_apply_and_revert(self, s):
        replace(s.tree / ALPHA, "line 25\n", "mine\n")
        s.ok(), s.ok("--revert")
        assert (s.tree / ALPHA).read_text() == changed(25, "mine")

    def test_one_made_after_survives_an_update_and_revert(self, s):
        s.ok()
        replace(s.tree / BETA, "line 25\n", "mine\n")
        assert_expected_inline(
            s.run(),
            """\
Your edits in aten/src/ATen/beta.cpp are kept.
3 patches and 2 overlay files are applied: 0 files changed.
""",
        )
        s.patch("second", diff(BETA, LINES, changed(9, "second")))
        s.ok()
        assert (s.tree / BETA).read_text() == changed(25, "mine", changed(9, "second"))
        assert f"edited      {BETA}" in s.ok("--status")
        s.ok("--revert")
        assert (s.tree / BETA).read_text() == changed(25, "mine")

    def test_one_that_collides_is_named(self, s):
        s.ok()
        replace(s.tree / BETA, "second\n", "mine\n")
        write(s.tree / KERNEL, "my kernel\n")
        assert_expected_inline(
            s.refused("--revert"),
            """\
aten-overlay: these files hold work that would be overwritten:
  aten/src/ATen/beta.cpp: your edit collides with taking the series out
  aten/src/ATen/new/deep/kernel.h: your edit collides with taking the series out
Nothing was changed. Save that work elsewhere, undo it here, and run again.
[exit 1]
""",
        )
        s.patch("second", diff(BETA, LINES, changed(5, "other")))
        assert f"{BETA}: your edit collides with patch second" in s.refused()

    def test_a_file_in_the_overlays_way_is_named(self, s):
        write(s.tree / KERNEL, "mine\n")
        assert f"{KERNEL}: the overlay has a file of this name too" in s.refused()

    def test_a_file_in_a_folder_of_ours_stays(self, s):
        s.ok()
        write(s.tree / "aten/src/ATen/new/mine.h", "mine\n")
        s.ok("--revert")
        assert os.listdir(s.tree / "aten/src/ATen/new") == ["mine.h"]

    def test_files_that_git_put_back_are_patched_again(self, s):
        s.commit_tree()
        s.ok()
        git(s.tree, "stash", "--include-untracked")
        replace(s.tree / ALPHA, "line 25\n", "mine\n")
        assert f"undone      {BETA}" in s.ok("--status")
        s.ok()
        assert (s.tree / ALPHA).read_text() == changed(25, "mine", APPLIED_ALPHA)
        assert (s.tree / KERNEL).exists()
