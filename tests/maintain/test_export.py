import shutil

import pytest
from expecttest import assert_expected_inline

from aten_overlay.series.model import load_series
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

SETTINGS = {
    "diff.noprefix": "true",
    "diff.context": "1",
    "diff.algorithm": "patience",
    "diff.suppressBlankEmpty": "true",
    "apply.whitespace": "fix",
    "format.signOff": "true",
    "format.headers": "Organization: none",
    "format.from": "Other <other@example.invalid>",
    "core.autocrlf": "true",
    "core.quotePath": "false",
    "log.showSignature": "true",
    "i18n.logOutputEncoding": "latin1",
    "status.showUntrackedFiles": "no",
}


def unchanged_by_export(m):
    before = snapshot(m.project, times=True)
    return "0 files changed" in m.do("export") and snapshot(m.project, times=True) == before


def test_hand_written_patches_keep_every_byte(m):
    write(m.project / "patches/second.patch", diff(BETA, LINES, changed(5, "second")))
    for path in (m.series, m.project / "patches/first.patch"):
        write(path, "\ufeff" + path.read_text().replace("\n", "\r\n"))
    dep3 = "Description: Adds a file\nRequires: FIRST\n\nWhy.  \n\n\n# not a comment\n\n"
    write(m.project / "patches/sub/Old One.diff", dep3 + diff("new.txt", "", "in a hunk\n"))
    mail = "From: =?UTF-8?q?Zo=C3=AB?= <z@example.invalid>\nSubject: [PATCH 5/5] Dürer\n  folded\n"
    write(m.project / "patches/last.patch", f"{mail}\nOverlay-File: a b/ü.h\n")
    write(m.project / "overlay/a b/ü.h", "crlf\r\nno end")
    write(m.series, m.series.read_bytes() + b"sub/old one.diff  # why\r\nLAST")
    m.do("apply", "--commit")
    assert m.subjects() == ["first", "second", "third", "sub/Old One.diff", "Dürer folded"]
    assert m.git("log", "-1", "--format=%an") == "Zoë\n"
    assert unchanged_by_export(m)


@pytest.mark.parametrize("settings", [{}, SETTINGS], ids=["plain", "opinionated"])
def test_a_new_patch_is_gits_own_format_whatever_the_settings(m, settings):
    m.do("apply", "--commit")
    message = "Réparer: a subject so long that a mail header has to fold it onto a second line"
    new = changed(20, "trailing \n\nmore", (m.tree / BETA).read_text())
    m.commit(f"{message}\n\nWhy.\n\nOverlay-Format: 1", {BETA: new})
    options = "-1 --keep-subject --zero-commit --no-signature --no-stat --full-index --stdout"
    expected = m.git("format-patch", *options.split())
    for key, value in settings.items():
        m.git("config", key, value)
    if settings:
        write(m.tree / ".git/info/attributes", "*.cpp -diff\n")
    m.do("export")
    assert m.text("réparer-a-subject-so-long-that-a-mail") == expected

    m.git("switch", "-q", "main")
    m.do("apply", "--commit")
    assert (b"\r\n" in (m.tree / HELPER).read_bytes()) == bool(settings)
    assert unchanged_by_export(m)


def test_an_edit_rewrites_only_its_own_patch(m):
    m.do("apply", "--commit")
    m.fix("HEAD~2", ALPHA, "line 1\n", "line 0\nline 1\n")
    m.fix("HEAD~2", HELPER, "line 9\n", "edited\n")
    assert_expected_inline(
        m.tool("export"),
        """\
changed  overlay/aten/src/ATen/helper.h
changed  patches/first.patch
The branch aten-overlay is exported: 2 files changed.
""",
    )
    assert_expected_inline(
        m.text("first").partition("Subject")[2],
        """\
: first

The reason.

Overlay-Format: 1
Overlay-File: aten/src/ATen/helper.h
Forwarded: no
Verified: cpu=ran

diff --git a/aten/src/ATen/alpha.cpp b/aten/src/ATen/alpha.cpp
index ac9837cd58bc91b0837922be433d758edb362434..ae89ffbdc6afbe2be72a8246bfc69e1d025c49d2 100644
--- a/aten/src/ATen/alpha.cpp
+++ b/aten/src/ATen/alpha.cpp
@@ -1,8 +1,9 @@
+line 0
 line 1
 line 2
 line 3
 line 4
-line 5
+first
 line 6
 line 7
 line 8
""",
    )
    assert (m.project / "overlay" / HELPER).read_text() == changed(9, "edited")
    assert unchanged_by_export(m)

    tree = m.git("rev-parse", "HEAD^{tree}")
    m.do("apply", "--commit")
    assert m.git("rev-parse", "HEAD^{tree}") == tree


def test_added_dropped_and_reordered_patches(m):
    write(
        m.series,
        "# heading\nfirst.patch\n# on second\nsecond.patch  # beside\nthird.patch\n# end\n",
    )
    m.save()
    m.do("apply", "--commit")
    m.pick("HEAD~1", "HEAD~2")
    m.commit("Add a header\n\nWhy.", {"aten/new.h": "new\n", "aten/.clang-tidy": "hidden\n"})
    m.commit("Only a file\n\nOverlay-Patch: only", {"aten/only.h": "only\n"})
    assert_expected_inline(
        m.tool("export"),
        """\
added    overlay/aten/new.h
added    overlay/aten/only.h
deleted  overlay/aten/src/ATen/new/deep/kernel.h
added    patches/add-a-header.patch
added    patches/only.patch
changed  patches/series
deleted  patches/third.patch
The branch aten-overlay is exported: 7 files changed.
""",
    )
    assert_expected_inline(
        m.series.read_text(),
        """\
# heading
# on second
second.patch  # beside
first.patch
add-a-header.patch
only.patch
# end
""",
    )
    assert not (m.project / "overlay/aten/src/ATen/new").exists()
    added, only = load_series(m.project).patches[2:]
    assert (added.overlay_files, added.touches) == (("aten/new.h",), ("aten/.clang-tidy",))
    assert (only.overlay_files, only.touches) == (("aten/only.h",), ())
    assert unchanged_by_export(m)


def test_a_renamed_patch_and_file_are_followed(m):
    m.do("apply", "--commit")
    later = m.git("rev-parse", "HEAD~1", "HEAD").split()
    m.pick("HEAD~2")
    m.git("mv", HELPER, "aten/moved.h")
    m.reword("Overlay-Patch: first", "Overlay-Patch: primary")
    m.git("cherry-pick", *later)
    assert_expected_inline(
        m.tool("export"),
        """\
added    overlay/aten/moved.h
deleted  overlay/aten/src/ATen/helper.h
deleted  patches/first.patch
added    patches/primary.patch
changed  patches/series
changed  patches/third.patch
The branch aten-overlay is exported: 6 files changed.
""",
    )
    assert load_series(m.project).patches[2].requires == ("primary",)
    assert unchanged_by_export(m)


def test_squashed_patches_take_the_first_name(m):
    m.do("apply", "--commit")
    m.pick("HEAD~2", "HEAD")
    both = m.git("log", "--reverse", "--format=%B", "main..")
    m.git("reset", "--soft", "main")
    m.git("commit", "-qm", both)
    m.do("export")
    (patch,) = load_series(m.project).patches
    assert (patch.name, patch.requires, patch.overlay_files) == ("first", (), (HELPER, KERNEL))


@pytest.mark.parametrize("tracked", [True, False])
def test_uncommitted_work_in_the_project_is_refused(m, tracked):
    if not tracked:
        shutil.rmtree(m.project / ".git")
    m.do("apply", "--commit")
    m.fix("HEAD", KERNEL, "kernel", "one")
    m.do("export")
    m.fix("HEAD", KERNEL, "one", "two")
    m.do("export")  # over its own earlier export
    write(m.project / "overlay" / KERNEL, "mine\n")
    for flags in ([], ["--force"]):
        assert_expected_inline(
            m.refuses("export", *flags),
            """\
aten-overlay: these files in .../our project hold uncommitted work that would be overwritten:
  overlay/aten/src/ATen/new/deep/kernel.h
They were not changed. Commit or stash that work, and run again.
[exit 1]
""",
        )


def test_a_file_that_git_does_not_track_is_refused(m):
    m.do("apply", "--commit")
    m.commit("Fourth", {"aten/new.h": "new\n"})
    write(m.project / "patches/fourth.patch", "a draft\n")
    assert "overwritten:\n  patches/fourth.patch\n" in m.refuses("export")


def test_a_later_commit_to_the_project_is_not_undone_silently(m):
    m.do("apply", "--commit")
    write(m.project / "overlay" / KERNEL, "a colleague's\n")
    m.save()
    assert_expected_inline(
        m.refuses("export"),
        """\
aten-overlay: these files in .../our project have changed since the commits were made from them:
  overlay/aten/src/ATen/new/deep/kernel.h
They were not changed. Export to the project's earlier revision and merge, or overwrite them with export --force.
[exit 1]
""",
    )
    m.do("export", "--force")
    assert git(m.project, "diff", "--name-only") == f"overlay/{KERNEL}\n"


@pytest.mark.parametrize(
    ("message", "files", "why"),
    [
        ("fixup! first", {BETA: "x\n"}, "git rebase -i --autosquash"),
        ("Edit", {HELPER: "x\n"}, f"changes {HELPER}, which belongs to patch first"),
        ("Second", {BETA: "x\n"}, "are both patch second"),
        ("Escape\n\nOverlay-Patch: ../out", {BETA: "x\n"}, "must not lead outside"),
        ("Rule\n\nAbove\n---\nbelow", {BETA: "x\n"}, "cannot hold the message"),
        ("Needy\n\nRequires: lost", {BETA: "x\n"}, "patch needy requires lost"),
        ("!!!", {BETA: "x\n"}, "no words to name its patch by"),
    ],
    ids=range(7),
)
def test_a_commit_that_makes_no_patch(m, message, files, why):
    m.do("apply", "--commit")
    m.commit(message, files)
    assert why in m.refuses("export")


def test_a_branch_that_makes_no_series(m):
    assert "is not on a branch of ours" in m.refuses("export")
    m.do("apply", "--commit")
    (m.tree / ALPHA).chmod(0o755)
    m.commit("Mode", {})
    assert "may only edit, add and delete plain files" in m.refuses("export")
    m.git("reset", "-q", "--hard", "HEAD~1")

    m.release({})
    m.git("update-ref", "refs/remotes/origin/main", "v2.7.0")
    m.git("rebase", "-q", "origin/main")
    assert "use aten-overlay rebase" in m.refuses("export")
    m.git("reset", "-q", "--hard", "main")
    assert "has no commit on top of" in m.refuses("export")


def test_uncommitted_changes_in_the_checkout_are_named(m):
    m.do("apply", "--commit")
    replace(m.tree / BETA, "line 20", "forgotten")
    assert f"Uncommitted changes, as in {BETA}, were left out." in m.do("export")
