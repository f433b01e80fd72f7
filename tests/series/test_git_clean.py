"""The tool after git clean has deleted its state, and after a patched file was deleted."""

import shutil

import pytest

from scenario import ALPHA, BETA, HELPER, KERNEL, git, replace, snapshot


@pytest.fixture(params=["spare", "no spare", "linked work tree"])
def cleaned(s, request):
    """A patched checkout after git clean, and the files that it had before and with the series."""
    s.commit_tree()
    if request.param == "linked work tree":
        git(s.tree, "worktree", "add", s.folder / "linked")
        s.tree = s.folder / "linked"
    pristine = snapshot(s.tree)
    s.ok()
    patched = snapshot(s.tree, state=False)
    git(s.tree, "clean", "-ffdx")
    assert not (s.tree / ".aten-overlay").exists() and not (s.tree / KERNEL).exists()
    if request.param == "no spare":
        shutil.rmtree(s.tree / ".git/aten-overlay-state")
    return pristine, patched


def test_status_says_that_the_tree_is_patched_but_not_whole(s, cleaned):
    *lines, last = s.tool("status").splitlines()
    assert [line.split() for line in lines[:3]] == [
        ["applied", name] for name in ("first", "second", "third")
    ]
    assert "again" in last and "up to date" not in last


def test_revert(s, cleaned):
    assert "2 files restored" in s.ok("--revert")
    assert snapshot(s.tree) == cleaned[0]
    assert s.tool("status") == "Nothing is applied.\n"


def test_apply_then_revert(s, cleaned):
    assert "already has" not in s.ok()
    assert snapshot(s.tree, state=False) == cleaned[1]
    assert s.tool("status").endswith("is up to date.\n")
    s.ok("--revert")
    assert snapshot(s.tree) == cleaned[0]


def test_an_edit_is_kept(s, cleaned):
    replace(s.tree / BETA, "line 25", "mine")
    s.ok("--revert")
    assert git(s.tree, "diff", "--numstat").split() == ["1", "1", BETA]


def test_a_tree_that_git_has_restored_has_nothing_applied(s, cleaned):
    git(s.tree, "checkout", ".")
    assert s.tool("status") == "Nothing is applied.\n"
    assert "has 3 commits" in s.tool("apply", "--commit")


def test_a_series_that_has_changed_since_is_still_reverted(s):
    s.commit_tree()
    pristine = snapshot(s.tree)
    s.ok()
    git(s.tree, "clean", "-fdx")
    shutil.rmtree(s.project / "patches")
    s.ok("--revert")
    assert snapshot(s.tree) == pristine


def test_committed_patches_are_not_taken_for_a_lost_state(s):
    s.commit_tree()
    s.tool("apply", "--commit")
    replace(s.tree / BETA, "line 25", "mine")
    assert "0 files restored" in s.ok("--revert")


def test_the_hunks_of_an_unknown_series_are_named(s):
    s.commit_tree()
    replace(s.tree / BETA, "line 25", "#include <ATen/new/deep/kernel.h>")
    assert f"{BETA} is patched by a series" in s.refused("--revert")


@pytest.mark.parametrize("name", [ALPHA, HELPER])
@pytest.mark.parametrize("flags", [(), ("--revert",)])
def test_a_deleted_file_comes_back(s, name, flags):
    pristine = snapshot(s.tree)
    s.ok()
    patched = snapshot(s.tree)
    (s.tree / name).unlink()
    assert s.tool("status").endswith("is not all there: apply it again.\n")
    assert (f"{name} was deleted, and is restored" in s.ok(*flags)) == (name == ALPHA)
    assert snapshot(s.tree) == (pristine if flags else patched)
