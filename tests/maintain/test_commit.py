import shutil

import pytest
from expecttest import assert_expected_inline

from aten_overlay.cli import main
from scenario import ALPHA, BETA, HELPER, KERNEL, changed, diff, replace, snapshot, write


def test_one_commit_a_patch_with_its_overlay_files(m):
    m.ok()
    applied = snapshot(m.tree, state=False)
    m.ok("--revert")
    assert_expected_inline(
        m.tool("apply", "--commit"),
        """\
The branch aten-overlay has 3 commits on top of HASH.
""",
    )
    assert_expected_inline(
        m.git("log", "--reverse", "--format=%s", "--name-status", "main.."),
        """\
first

M	aten/src/ATen/alpha.cpp
A	aten/src/ATen/helper.h
second

M	aten/src/ATen/beta.cpp
third

M	aten/src/ATen/alpha.cpp
A	aten/src/ATen/new/deep/kernel.h
""",
    )
    assert m.git("log", "-1", "--format=%(trailers:key=Overlay-Patch,valueonly)").strip() == "third"
    assert {n: v[0] for n, v in snapshot(m.tree).items()} == {n: v[0] for n, v in applied.items()}
    assert m.git("ls-files", "--stage", BETA).startswith("100755")


def test_a_second_run_touches_nothing_and_a_later_one_only_what_differs(m):
    m.ok("--commit")  # with nothing but Python and git
    before = m.state()
    m.do("apply", "--commit")
    assert m.state() == before
    write(m.project / "overlay" / HELPER, "newer\n")
    m.do("apply", "--commit")
    assert m.subjects() == ["first", "second", "third"]
    assert [name for name, now in m.state()[1].items() if now != before[1][name]] == [HELPER]


def test_a_committed_tree_counts_as_applied_so_that_it_builds(m):
    m.do("apply", "--commit")
    assert "are applied: 0 files changed" in m.do("apply")
    m.do("apply", "--commit")
    assert m.git("status", "--short") == ""


def test_work_in_the_checkout_is_never_overwritten(m):
    write(m.tree / KERNEL, "mine\n")
    assert KERNEL in m.refuses("apply", "--commit")
    write(m.tree / ".git/info/exclude", "kernel.h\n")
    assert KERNEL in m.refuses("apply", "--commit")
    (m.tree / KERNEL).unlink()
    m.do("apply", "--commit")
    replace(m.tree / ALPHA, "line 20", "mine")
    assert f"has uncommitted changes, as in {ALPHA}" in m.refuses("apply", "--commit")
    m.git("commit", "-qa", "--amend", "--no-edit")
    assert_expected_inline(
        m.refuses("apply", "--commit"),
        """\
aten-overlay: the branch aten-overlay has commits that are not exported. Run aten-overlay export on it, or set it aside: git branch -m aten-overlay NEW-NAME
[exit 1]
""",
    )
    m.do("export")
    m.do("apply", "--commit")
    assert "mine" in (m.tree / ALPHA).read_text()


def test_what_cannot_be_committed(m):
    assert "do not go together" in m.refuses("apply", "--commit", "--only", "first")
    m.do("apply")
    assert "Run apply --revert first" in m.refuses("apply", "--commit")
    m.do("apply", "--revert")

    m.git("branch", "aten-overlay")
    assert "that aten-overlay did not make" in m.refuses("apply", "--commit")
    m.git("branch", "-m", "aten-overlay", "mine")

    write(m.project / "overlay/stray.h", "")
    assert "overlay/stray.h has no owner" in m.refuses("apply", "--commit")
    (m.project / "overlay/stray.h").unlink()

    m.patch("second", diff(BETA, changed(4, "other"), changed(4, "more")))
    assert "patch second does not apply" in m.refuses("apply", "--commit")

    m.commit("upstream", {HELPER: "theirs\n"})
    assert f"already has {HELPER}" in m.refuses("apply", "--commit")

    shutil.rmtree(m.tree / ".git")
    assert "is not a git checkout" in m.tool("apply", "--commit")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format": 1', '"format": 2', "has format 2"), ('"base"', '"', "is damaged")],
)
def test_a_bad_ledger(m, old, new, message):
    m.do("apply", "--commit")
    replace(m.tree / ".git/aten-overlay.json", old, new)
    assert message in m.refuses("export")


@pytest.mark.parametrize("command", ["export", "rebase", "lint", "stack"])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"Example: aten-overlay {command} --torch-src" in capsys.readouterr().out
