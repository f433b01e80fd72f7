"""A checkout that an earlier release's own tool has worked in is carried on by this one."""

import json

import pytest

from aten_overlay.pin import Pin
from aten_overlay.series.model import load_series
from scenario import ALPHA, BETA, HELPER, LINES, RELEASES, changed, snapshot, unpack_release, write


@pytest.fixture(scope="module", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    return unpack_release(request.param, tmp_path_factory.mktemp("release"))


def stop(m, release, files):
    m.release(files)
    assert "patch second is in conflict" in m.released_tool(release, "rebase", "--onto", "v2.7.0")


def test_its_branch_is_edited_exported_and_rebased(m, release):
    assert "has 3 commits" in m.released_tool(release, "apply", "--commit")
    assert "0 files changed" in m.do("export")
    m.fix("HEAD~1", BETA, "line 20", "edited")
    assert "not exported" in m.refuses("apply", "--commit")
    m.do("export")
    m.release({BETA: changed(28, "theirs")})
    m.do("rebase", "--onto", "v2.7.0")
    assert "+edited" in m.text("second") and m.subjects("v2.7.0") == ["first", "second", "third"]


def test_its_stack_is_exported(m, release):
    m.git("update-ref", "refs/remotes/origin/main", "main")
    assert "has 1 commit" in m.released_tool(release, "stack", "second")
    m.fix("HEAD", BETA, "line 20", "reviewed")
    m.do("export")
    assert "+reviewed" in m.text("second")


@pytest.mark.parametrize("how", ["staged", "committed", "killed before it noted the stop"])
def test_its_stopped_rebase_is_continued(m, release, how):
    stop(m, release, {ALPHA: changed(5, "first"), HELPER: LINES, BETA: changed(5, "theirs")})
    if how.startswith("killed"):
        ledger = json.loads((m.tree / ".git/aten-overlay.json").read_text())
        ledger["rebase"]["shown"] = False
        write(m.tree / ".git/aten-overlay.json", json.dumps(ledger))
    assert "is under way" in m.refuses("export")
    assert f"{BETA} is not staged" in m.refuses("rebase", "--continue")
    write(m.tree / BETA, changed(5, "both"))
    m.git("add", BETA)
    if how == "committed":
        m.git("commit", "-qm", "by hand")
    outcomes = "already upstream  first\nresolved          second\nclean             third\n"
    assert m.do("rebase", "--continue").startswith(outcomes)
    assert load_series(m.project).names == m.subjects("v2.7.0") == ["second", "third"]
    assert "-theirs\n+both\n" in m.text("second") and Pin.load(m.project).tag == "v2.7.0"


def test_its_stopped_rebase_goes_on_to_another_conflict(m, release):
    stop(m, release, {BETA: changed(5, "theirs"), ALPHA: changed(7, "theirs")})
    m.git("checkout", "HEAD", BETA)
    assert "patch third is in conflict" in m.tool("rebase", "--continue")
    m.commit("by hand", {ALPHA: changed(7, "both", changed(5, "first"))})
    assert "dropped           second\nresolved          third\n" in m.do("rebase", "--continue")


def test_its_stopped_rebase_is_aborted(m, release):
    before = snapshot(m.project)
    stop(m, release, {BETA: changed(5, "theirs")})
    m.do("rebase", "--abort")
    assert snapshot(m.project) == before and m.git("status", "-sb") == "## main\n"
    assert (m.tree / BETA).read_text() == LINES and not (m.tree / HELPER).exists()
