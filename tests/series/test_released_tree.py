"""The real series and this tool, on what each earlier release made of the real source."""

import shutil

import pytest

from aten_overlay.series.model import load_series
from scenario import (
    RELEASES,
    REPOSITORY,
    Scenario,
    git,
    pinned_source,
    snapshot,
    unpack_release,
    write,
)

SERIES = load_series(REPOSITORY)
PART = ("--only", "batched-lu")


@pytest.fixture(scope="module", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    return unpack_release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def old_series(release):
    return load_series(release)


def real_scenario(folder, old_series):
    """This project, and a tree of the pinned source's files that either series changes."""
    s, source = Scenario(folder), pinned_source()
    s.project = REPOSITORY
    shutil.rmtree(s.tree)
    for name in {"version.txt", *SERIES.touches, *old_series.touches}:
        if (source / name).exists():
            write(s.tree / name, (source / name).read_bytes())
    return s


@pytest.fixture
def real(tmp_path, old_series):
    return real_scenario(tmp_path, old_series)


def by_release(s, release, *flags):
    text = s.released_tool(release, "apply", "--project", release, *flags)
    assert "[exit" not in text, text


@pytest.fixture(scope="module")
def patched_once(tmp_path_factory, release, old_series):
    s = real_scenario(tmp_path_factory.mktemp("patched"), old_series)
    by_release(s, release)
    return s.tree


@pytest.fixture
def pristine(real, patched_once):
    """The files of the tree, which then gives way to one that the release has patched."""
    before = snapshot(real.tree)
    shutil.rmtree(real.tree)
    shutil.copytree(patched_once, real.tree)
    return before


def test_its_tree_is_inspected_and_reverted(real, pristine, old_series):
    patched = snapshot(real.tree)
    *lines, last = real.tool("status").splitlines()
    applied = {line.split()[1] for line in lines if line.startswith("applied")}
    assert applied == set(old_series.names)
    assert not [line for line in lines if line.startswith(("edited", "undone"))]
    assert last == "Series HASH has changed since: apply it again."
    assert snapshot(real.tree) == patched
    real.ok("--revert")
    assert snapshot(real.tree) == pristine


@pytest.mark.parametrize("flags", [(), PART])
def test_its_tree_is_updated_to_what_a_fresh_one_gets(real, release, patched_once, flags):
    pristine = snapshot(real.tree)
    start = shutil.copytree(real.tree, real.folder / "start")
    real.ok(*flags)
    fresh = snapshot(real.tree, state=False)
    real.tree = shutil.copytree(start if flags else patched_once, real.folder / "old")
    if flags:
        by_release(real, release, *flags)
    real.ok(*flags)
    assert snapshot(real.tree, state=False) == fresh
    assert real.tool("status").endswith("is up to date.\n")
    real.ok("--revert")
    assert snapshot(real.tree) == pristine


def test_an_edit_in_its_tree_survives_the_update(real, pristine):
    name = "aten/src/ATen/native/BatchLinearAlgebra.cpp"
    write(real.tree / name, (real.tree / name).read_bytes() + b"// Mine.\n")
    assert "Your edits in" in real.ok()
    real.ok("--revert")
    assert (real.tree / name).read_bytes() == pristine[name][0] + b"// Mine.\n"


def test_its_patch_files_apply_as_they_did(real, release, patched_once):
    real.project = release
    real.ok()
    assert snapshot(real.tree, state=False) == snapshot(patched_once, state=False)
    real.ok("--only", "batched-lanes")
    assert list(real.tree.rglob("*Routing.h"))  # The second release has it by way of Provides.


def test_each_of_its_names_still_selects_a_patch(old_series):
    """That each patch applies above only those that it needs is a rule of lint."""
    for name in old_series.names:
        assert SERIES.only([name]).patches, name


def test_its_commits_give_way_to_those_of_this_series(real, release):
    real.commit_tree()
    by_release(real, release, "--commit")
    assert f"has {len(SERIES.patches)} commits" in real.tool("apply", "--commit")
    assert all((real.tree / name).read_bytes() == text for name, text in SERIES.overlay.items())


def test_its_tree_is_refused_without_the_state(real, pristine):
    shutil.rmtree(real.tree / ".aten-overlay")
    for flags in ((), ("--status",), ("--revert",)):
        assert "has no state that tells how" in real.refused(*flags)


def test_its_checkout_is_reverted_or_refused_after_git_clean(real, release):
    """The first release kept no second copy of the state."""
    real.commit_tree()
    pristine = snapshot(real.tree)
    by_release(real, release, *PART)
    git(real.tree, "clean", "-fdx")
    if (real.tree / ".git/aten-overlay-state").exists():
        real.ok("--revert")
    else:
        assert "Nothing was changed" in real.refused()
        for flag in ("--status", "--revert"):
            assert "git stash --include-untracked" in real.refused(flag)
        git(real.tree, "stash", "--include-untracked")
    assert snapshot(real.tree) == pristine
