"""The optional trailers, on their way through the maintainer's commands."""

from aten_overlay.series.model import load_series
from scenario import ALPHA, BETA, HELPER, LINES, changed, diff, replace

TRAILERS = "Provides: old\nProvides: older\nKind: fix\nNeedless-Since: 2.8 why\nOpInfos: dot vdot"


def add(m, patch, trailers):
    replace(m.project / f"patches/{patch}.patch", "Forwarded", f"{trailers}\nForwarded")
    m.save()


def test_they_survive_export_and_rebase_and_are_not_sent(m):
    add(m, "second", TRAILERS)
    m.do("apply", "--commit")
    m.fix("HEAD~1", BETA, "line 20", "edited")
    m.do("export")
    assert TRAILERS in m.text("second") and "+edited" in m.text("second")

    m.release({BETA: changed(5, "theirs")})
    assert "in conflict" in m.tool("rebase", "--onto", "v2.7.0")
    m.commit("by hand", {BETA: changed(5, "both")})
    m.do("rebase", "--continue")
    assert TRAILERS in m.text("second") and "+both" in m.text("second")

    m.git("update-ref", "refs/remotes/origin/main", "v2.7.0")
    m.do("stack", "older")
    sent = "[linalg] second\n\nThe reason.\n\nTest Plan:\n- CPU: the tests ran\n\n"
    assert m.git("log", "--format=%B", "v2.7.0..") == sent
    m.fix("HEAD", BETA, "line 25", "reviewed")
    m.do("export")
    assert TRAILERS in m.text("second") and "+reviewed" in m.text("second")


def test_a_needless_patch_is_sent_only_if_named_or_needed(m):
    m.git("update-ref", "refs/remotes/origin/main", "main")
    add(m, "first", "Needless-Since: 2.8")
    add(m, "second", "Needless-Since: 2.8\nProvides: third")
    m.do("stack")
    assert m.subjects() == ["[linalg] first", "[linalg] third"]
    m.do("stack", "second")
    assert m.subjects() == ["[linalg] second"]
    add(m, "third", "Needless-Since: 2.9")
    assert "Name those to send anyway" in m.refuses("stack")


def test_a_requires_does_not_follow_a_patch_that_still_provides_its_name(m):
    m.do("apply", "--commit")
    third = m.git("rev-parse", "HEAD").strip()
    m.pick("HEAD~2")
    m.reword("Overlay-Patch: first", "Provides: first\nOverlay-Patch: part")
    m.git("cherry-pick", third)
    m.do("export")
    assert load_series(m.project).names == ["part", "third"]
    assert "Requires: first\n" in m.text("third")


def test_a_requires_goes_when_upstream_has_its_last_provider(m):
    add(m, "first", "Provides: old")
    add(m, "second", "Provides: old")
    replace(m.project / "patches/third.patch", "Requires: first", "Requires: old")
    m.save()
    m.release({ALPHA: changed(5, "first"), HELPER: LINES})
    m.do("rebase", "--onto", "v2.7.0")
    assert "Requires: old\n" in m.text("third")

    m.save()
    m.git("switch", "-q", "--detach", "v2.7.0")
    m.commit("Take second", {BETA: changed(5, "second")})
    m.do("rebase", "--onto", "HEAD")
    assert load_series(m.project).names == ["third"] and "Requires" not in m.text("third")


def test_lint_tries_a_patch_without_those_that_provide_its_name(m):
    m.patch("second", diff(BETA, LINES, changed(5, "#include <ATen/helper.h>")))
    add(m, "third", "Provides: second")
    assert "patch second uses aten/src/ATen/helper.h, but does not require" in m.refuses("lint")
