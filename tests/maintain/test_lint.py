import shutil

import pytest
from expecttest import assert_expected_inline

from aten_overlay.maintain.codegen import FUNCTIONS
from scenario import ALPHA, BETA, HELPER, KERNEL, LINES, changed, diff, replace, write

DERIVATIVES = "tools/autograd/derivatives.yaml"
# Stands in for both generators. It logs each run, and fails on "use X" without "define X".
GENERATOR = f"""
import os
lines = [line.split() for name in ({FUNCTIONS!r}, {DERIVATIVES!r}) if os.path.exists(name) for line in open(name)]
print(__spec__.name, file=open(os.environ["GENERATOR_LOG"], "a"))
for verb, what in lines:
    assert verb != "use" or ["define", what] in lines, f"no {{what}}"
"""


@pytest.fixture
def log(m, monkeypatch):
    packages = dict.fromkeys(["torchgen/__init__.py", "tools/__init__.py"], "")
    generators = dict.fromkeys(["torchgen/gen.py", "tools/autograd/gen_autograd.py"], GENERATOR)
    m.commit("generators", {FUNCTIONS: LINES, DERIVATIVES: LINES} | packages | generators)
    monkeypatch.setenv("GENERATOR_LOG", str(m.folder / "log"))
    return m.folder / "log"


def test_it_sees_the_pin_under_an_applied_or_committed_series(m):
    clean = m.tool("lint")
    assert_expected_inline(
        clean,
        """\
3 patches and 2 overlay files pass, with 0 runs of the code generators.
""",
    )
    for flags in ([], ["--revert"], ["--commit"]):
        m.do("apply", *flags)
        before = m.state()
        assert m.tool("lint") == clean
        assert m.state() == before
    m.git("switch", "-q", "main")
    shutil.rmtree(m.tree / ".git")
    assert m.tool("lint") == clean


def test_every_problem_is_listed_at_once(m):
    replace(m.project / "patches/first.patch", "The reason.\n\n", "")
    write(m.project / "patches/second.patch", diff(BETA, LINES, changed(5, "second")))
    replace(m.project / "patches/third.patch", "Requires: first", f"Overlay-File: {HELPER}")
    replace(m.project / "patches/third.patch", "cpu=ran", "cpu=hoped")
    write(m.project / "patches/forgotten.patch", "")
    write(m.project / "overlay/stray.h", "")
    m.commit("upstream", {KERNEL: "theirs\n"})
    assert_expected_inline(
        m.refuses("lint"),
        """\
aten-overlay: lint found 11 problems:
  patch first gives no reason. Say below the subject why it is needed.
  patch second has no Subject line.
  patch second gives no reason. Say below the subject why it is needed.
  patch second needs one trailer Forwarded, with no, not-needed or a URL.
  patch second needs one trailer Verified, with BACKEND=ran|emulated|compiled|unbuilt for each backend.
  patch third needs one trailer Verified, with BACKEND=ran|emulated|compiled|unbuilt for each backend.
  patches/forgotten.patch is not in patches/series. List it or delete it.
  overlay/aten/src/ATen/helper.h belongs to first and third. Keep one owner.
  overlay/stray.h has no owner. Name it in a patch's Overlay-File.
  overlay/aten/src/ATen/new/deep/kernel.h shadows a file of upstream's. Change that file in a patch.
  patch third does not apply at aten/src/ATen/alpha.cpp:3
    on top of only what it requires. Add a Requires, or update it.
[exit 1]
""",
    )


def test_a_patch_that_upstream_has_and_two_that_collide(m):
    m.patch("second", diff(ALPHA, LINES, changed(4, "second")))
    assert "1 problem:\n  patch second does not apply" in m.refuses("lint")
    m.commit("upstream", {BETA: changed(5, "second")})
    m.patch("second", diff(BETA, LINES, changed(5, "second")))
    assert "patch second is in the tree already" in m.refuses("lint")


def test_an_include_or_import_needs_its_owner(m):
    write(m.project / "overlay/test/utils.py", "")
    write(m.project / "overlay/test/test_second.py", "import os\r\nfrom utils import f\r\n")
    replace(
        m.project / "patches/third.patch", "Requires:", "Overlay-File: test/utils.py\nRequires:"
    )
    hunks = diff(BETA, LINES, changed(5, "#include <ATen/helper.h>"))
    m.patch("second", hunks, "Overlay-File: test/test_second.py")
    assert_expected_inline(
        m.refuses("lint"),
        """\
aten-overlay: lint found 2 problems:
  patch second uses aten/src/ATen/helper.h, but does not require first.
  patch second uses test/utils.py, but does not require third.
[exit 1]
""",
    )
    write(m.project / "overlay/test/test_second.py", "import os\n")
    m.patch("second", hunks, "Overlay-File: test/test_second.py\nRequires: first")
    m.do("lint")


def test_a_generator_runs_once_for_each_state_of_its_inputs(m, log):
    m.do("lint")
    assert not log.exists()
    m.patch("first", diff(FUNCTIONS, LINES, changed(5, "define op")), f"Overlay-File: {HELPER}")
    m.patch("second", diff(DERIVATIVES, LINES, changed(5, "use op")), "Requires: first")
    m.patch("third", diff(ALPHA, LINES, "x\n"), f"Overlay-File: {KERNEL}\nRequires: second")
    assert "with 3 runs of the code generators" in m.do("lint")
    assert sorted(log.read_text().split()) == [*["tools.autograd.gen_autograd"] * 2, "torchgen.gen"]

    replace(m.project / "patches/second.patch", "Requires: first\n", "")
    m.do("apply")  # The applied first patch must not help the second.
    assert_expected_inline(
        m.refuses("lint"),
        """\
aten-overlay: lint found 1 problem:
  patch second fails tools.autograd.gen_autograd:
    AssertionError: no op
[exit 1]
""",
    )


def test_the_limit_counts_hunks_and_overlay_files(m):
    write(m.project / "overlay" / KERNEL, "line\r\n" * 1997 + "no end")
    m.do("lint")
    write(m.project / "overlay" / KERNEL, "\n" * 1999)
    assert_expected_inline(
        m.refuses("lint"),
        """\
aten-overlay: lint found 1 problem:
  patch third changes 2,001 lines, over the limit of 2,000: 2 in its hunks and 1,999 in its overlay files. Split it.
[exit 1]
""",
    )


def test_a_misplaced_fix_and_bad_values(m):
    bad = "Kind: feature\nNeedless-Since: soon\nNeedless-Since: 2.8\nOpInfos: linalg.inv\nProvides:"
    m.patch("second", diff(BETA, LINES, changed(5, "second")), bad)
    replace(m.project / "patches/third.patch", "Requires", "kind: FIX\nRequires")
    assert_expected_inline(
        m.refuses("lint"),
        """\
aten-overlay: lint found 8 problems:
  patch second has the trailer 'Provides: '. Its value must be the name of a released patch.
  patch second has the trailer 'Kind: feature'. Its value must be fix.
  patch second has the trailer 'Needless-Since: soon'. Its value must be a version such as 2.8, and then any remark.
  patch second has the trailer 'OpInfos: linalg.inv'. Its value must be names as in upstream's tests, such as linalg_solve.
  patch second has more than one trailer Needless-Since. Keep the earliest release.
  patch third is a fix, but stands below first, which is not. List the fixes first.
  patch third is a fix, but requires first. A fix must apply alone.
  patch third is a fix without a test. Add one under test/, or a sample under torch/testing/.
[exit 1]
""",
    )


@pytest.mark.parametrize(
    ("hunks", "trailer"),
    [
        ("", "Overlay-File: test/test_fix.py"),
        (diff("test/test_old.py", "", "x\n"), ""),
        (diff("torch/testing/samples.py", "", "x\n"), ""),
    ],
)
def test_where_a_fix_may_have_its_test(m, hunks, trailer):
    write(m.series, "second\nfirst\nthird\n")
    if trailer:
        write(m.project / "overlay/test/test_fix.py", "")
    m.patch("second", diff(BETA, LINES, changed(5, "second")) + hunks, f"Kind: fix\n{trailer}")
    assert "pass" in m.do("lint")
