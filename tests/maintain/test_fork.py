"""stack --fork, with a fork in a local folder."""

import shlex

import pytest
from expecttest import assert_expected_inline

from scenario import ALPHA, BETA, HELPER, KERNEL, LINES, changed, git, replace, write

FORK = ("stack", "--fork", "mine")


@pytest.fixture
def fork(m):
    folder = m.folder / "fork"
    git(m.folder, "clone", "-q", "--bare", m.tree, folder)
    m.git("remote", "add", "mine", folder)
    m.git("update-ref", "refs/remotes/origin/main", "main")
    return folder


def push(m, printed):
    """Runs the command that stack printed."""
    words = shlex.split(next(line for line in printed.splitlines() if "git push" in line))
    assert words[:4] == ["cd", ".../py torch", "&&", "git"]
    m.git(*words[4:])


def titles(fork, patch):
    return git(fork, "log", "--reverse", "--format=%s", f"main..aten-overlay-pr/{patch}")


def test_each_patch_stands_on_only_what_it_needs(m, fork):
    printed = m.do(*FORK)
    assert_expected_inline(
        printed,
        """\
Each patch has a branch for origin/main:
  ready   aten-overlay-pr/first
  ready   aten-overlay-pr/second
  waits   aten-overlay-pr/third, for first
Nothing was pushed. To push:
  cd '.../py torch' && git push --force-with-lease -- mine aten-overlay-pr/first aten-overlay-pr/second aten-overlay-pr/third
Then open a pull request for each ready branch, and put its address in Forwarded.
""",
    )
    assert git(fork, "branch", "--format=%(refname:short)") == "main\n"
    assert m.git("status", "--short", "--branch") == "## main\n"
    push(m, printed)
    assert titles(fork, "second") == "[linalg] second\n"
    assert titles(fork, "third") == "[linalg] first\n[linalg] third\n"
    assert git(fork, "diff", "--name-only", "main", "aten-overlay-pr/second") == f"{BETA}\n"


def test_a_review_is_answered_and_only_that_branch_changes(m, fork):
    submitted = "ghstack-source-id: abc\nPull-Request: https://example.invalid/1\n"
    replace(m.project / "patches/third.patch", "cpu=ran\n", f"cpu=ran\n{submitted}")
    m.save()
    push(m, m.do(*FORK))
    before = git(fork, "rev-parse", "aten-overlay-pr/first", "aten-overlay-pr/second")
    m.git("switch", "-q", "aten-overlay-pr/third")
    sent = "[linalg] third\n\nThe reason.\n\nTest Plan:\n- CPU: the tests ran\n\n"
    assert m.git("log", "-1", "--format=%B") == sent

    m.fix("HEAD", KERNEL, "kernel", "reviewed")
    assert "aten-overlay-pr/third has commits that are not exported" in m.refuses(*FORK)
    m.do("export")
    assert (m.project / "overlay" / KERNEL).read_text() == "reviewed\n"
    assert submitted in m.text("third")
    push(m, m.do(*FORK))
    assert git(fork, "show", f"aten-overlay-pr/third:{KERNEL}") == "reviewed\n"
    assert git(fork, "rev-parse", "aten-overlay-pr/first", "aten-overlay-pr/second") == before
    assert m.git("status", "--short", "--branch") == "## aten-overlay-pr/third\n"


def test_a_branch_is_ready_once_upstream_has_what_it_needs(m, fork):
    push(m, m.do(*FORK, "third"))
    m.commit("Merged", {ALPHA: changed(5, "first"), HELPER: LINES})
    m.git("update-ref", "refs/remotes/origin/main", "main")
    m.git("push", "-q", "mine", "main")
    m.git("switch", "-q", "--detach", "v2.6.0")
    m.do("rebase", "--onto", "origin/main")
    printed = m.do(*FORK, "third")
    assert "ready   aten-overlay-pr/third\n" in printed
    push(m, printed)
    assert titles(fork, "third") == "[linalg] third\n"


@pytest.mark.parametrize(
    "address",
    ["git@github.com:me/torch.git", "https://GitHub.com/me/torch/", "ssh://git@github.com/me/t"],
)
def test_the_address_of_the_form(m, fork, address):
    """The remotes' addresses are only read."""
    m.git("remote", "add", "origin", "https://github.com/pytorch/pytorch.git")
    m.git("remote", "set-url", "mine", address)
    form = "https://github.com/pytorch/pytorch/compare/main...me:aten-overlay-pr/second?expand=1"
    assert f"  ready   aten-overlay-pr/second  {form}\n" in m.do(*FORK, "SECOND")


def test_what_is_refused(m, fork):
    for name in ("yours", ""):
        assert f"has no remote '{name}'" in m.refuses("stack", "--fork", name)
    assert "both the fork and upstream" in m.refuses(*FORK, "--remote", "mine")
    m.git("branch", "aten-overlay-pr/third")
    assert "that aten-overlay did not make" in m.refuses(*FORK)

    (m.project / "patches/second.patch").rename(m.project / "patches/a b.patch")
    write(m.series, "first\na b\nthird\n")
    assert "git allows no branch 'aten-overlay-pr/a b'" in m.refuses(*FORK)
    m.commit("Only on the release branch", {"release.txt": "x\n"})
    assert "each pull request would hold those too" in m.refuses(*FORK, "first")
