"""The tool after its state was deleted, as git clean does, and after a patched file was deleted."""

import shutil

import pytest

from scenario import ALPHA, BETA, HELPER, KERNEL, git, replace, snapshot


@pytest.fixture(params=["checkout", "linked work tree"])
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
    for flag in ("--status", "--revert"):
        assert s.ok(flag).startswith("The last commit has patches of the series")
    assert "0 files changed" in s.ok()


@pytest.mark.parametrize("kind", ["plain tree", "checkout", "cleaned checkout"])
def test_a_tree_without_its_state_is_refused_until_it_is_restored(s, kind):
    if kind != "plain tree":
        (s.tree / BETA).chmod(0o755)  # Git keeps no other mode.
        s.commit_tree()
    pristine = snapshot(s.tree)
    s.ok()
    state = (s.tree / ".aten-overlay").rename(s.folder / "state")
    shutil.rmtree(s.tree / ".git/aten-overlay-state", ignore_errors=True)
    if kind == "cleaned checkout":
        git(s.tree, "clean", "-fdx")
    for flags in ((), ("--only", "second"), ("--check",), ("--status",), ("--revert",)):
        assert "seems to be patched, but has no state" in (said := s.refused(*flags))
    if kind == "plain tree":
        assert "Put its folder .aten-overlay back" in said
        state.rename(s.tree / ".aten-overlay")
        s.ok("--revert")
    else:
        assert "git stash --include-untracked" in said
        git(s.tree, "stash", "--include-untracked")
    assert snapshot(s.tree) == pristine and s.ok("--status") == "Nothing is applied.\n"


@pytest.mark.parametrize(
    ("old", "new", "trace"),
    [
        ("line 5", "second", "it has the changes of patch second"),
        ("line 5", "an earlier form of second", "patch second does not apply"),
        ("line 25", "#include <ATen/new/deep/kernel.h>", f"{BETA} is patched by a series"),
    ],
)
@pytest.mark.parametrize("checkout", [False, True])
def test_hunks_alone_are_noticed(s, checkout, old, new, trace):
    if checkout:
        s.commit_tree()
    replace(s.tree / BETA, old, new)
    assert trace in s.refused("--status") and trace in s.refused("--revert")


def test_an_edit_or_another_version_is_not_taken_for_a_series(s):
    replace(s.tree / BETA, "line 25", "mine")
    assert s.ok("--status") == "Nothing is applied.\n"
    replace(s.tree / BETA, "line 5", "theirs")
    replace(s.tree / "version.txt", "2.6", "2.7")
    assert s.ok("--status").endswith("Nothing is applied.\n")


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
