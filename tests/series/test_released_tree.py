"""The real series and this tool, on what the first release made of the real source."""

import ast
import shutil
import subprocess
import sys

import pytest

from aten_overlay.build.places import Host
from aten_overlay.build.scope import lane_kernels
from aten_overlay.series.model import load_series
from aten_overlay.series.state import Store
from scenario import REPOSITORY, Scenario, git, pinned_source, snapshot, unpack_first_release, write

SERIES = load_series(REPOSITORY)
PRINT_OPINFOS = "from aten_overlay.build.suites import OPINFOS; print(OPINFOS)"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack_first_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def old_series(release):
    return load_series(release)


def touched(series):
    return {name for patch in series.patches for name in patch.touches}


@pytest.fixture
def real(tmp_path, old_series):
    """This project, and a tree of the pinned source's files that either series changes."""
    s, source = Scenario(tmp_path), pinned_source()
    s.project = REPOSITORY
    shutil.rmtree(s.tree)
    for name in ("version.txt", *touched(SERIES), *touched(old_series)):
        if (source / name).exists():
            write(s.tree / name, (source / name).read_bytes())
    return s


def by_release(s, release, *flags):
    text = s.released_tool(release, "apply", "--project", release, *flags)
    assert "[exit" not in text, text


def test_its_tree_is_inspected_and_reverted(real, release, old_series):
    pristine = snapshot(real.tree)
    by_release(real, release)
    patched = snapshot(real.tree)
    *lines, last = real.tool("status").splitlines()
    applied = {line.split()[1] for line in lines if line.startswith("applied")}
    assert applied == set(old_series.names)
    assert not [line for line in lines if line.startswith(("edited", "undone"))]
    assert last == "Series HASH has changed since: apply it again."
    assert snapshot(real.tree) == patched
    real.ok("--revert")
    assert snapshot(real.tree) == pristine


@pytest.mark.parametrize("flags", [(), ("--only", "batched-lu")])
def test_its_tree_is_updated_to_what_a_fresh_one_gets(real, release, flags):
    pristine = snapshot(real.tree)
    real.ok(*flags)
    fresh = snapshot(real.tree, state=False)
    real.ok("--revert")
    by_release(real, release, *flags)
    real.ok(*flags)
    assert snapshot(real.tree, state=False) == fresh
    assert real.tool("status").endswith("is up to date.\n")
    real.ok("--revert")
    assert snapshot(real.tree) == pristine


def test_an_edit_in_its_tree_survives_the_update(real, release):
    path = real.tree / "aten/src/ATen/native/BatchLinearAlgebra.cpp"
    original = path.read_text()
    by_release(real, release)
    write(path, f"{path.read_text()}// Mine.\n")
    assert "Your edits in" in real.ok()
    real.ok("--revert")
    assert path.read_text() == f"{original}// Mine.\n"


def test_each_of_its_names_applies_and_changes_the_files_that_it_did(real, old_series):
    for name in old_series.names:
        assert "apply cleanly" in real.tool("apply", "--check", "--only", name), name
        assert touched(old_series.only([name])) <= touched(SERIES.only([name])), name


def test_each_of_its_names_covers_the_ops_that_it_did(release):
    command = [sys.executable, "-E", "-S", "-c", PRINT_OPINFOS]
    printed = subprocess.check_output(command, cwd=release / "tools", text=True)
    for name, ops in ast.literal_eval(printed).items():
        covered = {op for patch in SERIES.only([name]).patches for op in patch.opinfos}
        assert set(ops.split()) <= covered, name


def test_a_wheel_of_its_tree_must_run_the_kernels_of_the_applied_patches(real, release):
    by_release(real, release, "--only", "batched-lu")
    kernels = lane_kernels(Host(real.tree), Store(real.tree).load())
    assert kernels == ["lu_factor", "lu", "lu_solve", "solve", "inv", "det", "slogdet"]


def test_its_commits_give_way_to_those_of_this_series(real, release):
    real.commit_tree()
    by_release(real, release, "--commit")
    assert f"has {len(SERIES.patches)} commits" in real.tool("apply", "--commit")
    assert all((real.tree / name).read_bytes() == text for name, text in SERIES.overlay.items())


@pytest.mark.parametrize("flags", [(), ("--only", "batched-lu")])
def test_its_tree_is_known_after_git_clean(real, release, flags):
    real.commit_tree()
    pristine = snapshot(real.tree)
    real.ok()
    fresh = snapshot(real.tree, state=False)
    for then, expected in ((("--revert",), pristine), ((), fresh)):
        real.ok("--revert")
        by_release(real, release, *flags)
        git(real.tree, "clean", "-fdx")
        assert "applied     batched-lu\n" in real.tool("status").replace("not applied", "")
        real.ok(*then)
        assert snapshot(real.tree, state=False) == expected
    real.ok("--revert")
    assert snapshot(real.tree) == pristine
