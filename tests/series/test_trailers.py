"""The optional trailers, as applying and status read them."""

import pytest
from expecttest import assert_expected_inline

from aten_overlay.series.model import load_series
from scenario import BETA, HELPER, LINES, changed, diff, replace, write


@pytest.fixture
def split(s):
    """A released patch `old` has become a and c, and `second` has lost a part to d."""
    trailers = {
        "a": "Provides: old",
        "b": "Requires: old",
        "c": "Provides: older, old",
        "d": "Provides: second\nRequires: first",
        "mine": "Requires: old\nRequires: second",
    }
    for name, lines in trailers.items():
        s.patch(name, diff(f"{name}.txt", "", "x\n"), lines)
        write(s.series, f"{s.series.read_text()}{name}\n")
    return s


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("old", "a c"),
        ("OLDER.patch", "c"),
        ("second", "first second d"),
        ("b", "a b"),
        ("mine", "first second a c d mine"),
    ],
)
def test_a_released_name_selects_its_parts(split, name, chosen):
    assert load_series(split.project).only([name]).names == chosen.split()


def test_a_part_that_was_not_asked_for_is_not_news(split):
    split.patch("b", diff("b.txt", "", "x\n"), "Requires: second")
    split.ok("--only", "b")
    assert [path.name for path in split.tree.glob("?.txt")] == ["b.txt"]
    assert split.ok("--status").endswith("is up to date.\n")


def test_what_is_required_must_stand_above(split):
    replace(split.series, "a\nb\n", "b\na\n")
    assert "patch b requires old, which the series does not list above it" in split.refused()
    write(split.series, "first\na\nd\nmine\nsecond\n")
    assert "patch mine requires second, which the series does not list above" in split.refused()


def test_status_shows_what_is_needless(s):
    replace(s.project / "patches/first.patch", HELPER, f"{HELPER}\nNeedless-Since: v2.8")
    s.patch("second", diff(BETA, LINES, changed(5, "x")), "Needless-Since: 2.14.1 has its own")
    assert_expected_inline(
        s.tool("status"),
        """\
not applied first  (needless since PyTorch 2.8)
not applied second  (needless since PyTorch 2.14.1: has its own)
Nothing is applied.
""",
    )
    s.ok("--only", "third")
    assert s.tool("status") == s.ok("--status")
    assert_expected_inline(
        s.tool("status"),
        """\
applied     first  (needless since PyTorch 2.8)
not applied second  (needless since PyTorch 2.14.1: has its own)
applied     third
Series HASH is up to date.
""",
    )


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_however_they_are_typed_and_saved(s, case, start, ending):
    trailers = (
        "Provides: old\nKind: fix\nNeedless-Since: 2.8\nOpInfos: dot  vdot\nOpInfos:tril, lu "
    )
    s.patch("second", diff(BETA, LINES, changed(5, "x")), case(trailers))
    path = s.project / "patches/second.patch"
    write(path, start + path.read_text().replace("\n", ending))
    (patch,) = load_series(s.project).only(["old"]).patches
    assert (patch.name, patch.is_fix, patch.needless_since) == ("second", True, "2.8")
    assert patch.opinfos == ("dot", "vdot", "tril", "lu")


def test_line_endings_may_differ_within_the_message(s):
    s.patch("second", diff(BETA, LINES, changed(5, "x")), "Overlay-Format: 1\r\nKind: fix\r")
    assert load_series(s.project).patches[1].is_fix


def test_prose_that_looks_like_a_trailer_does_not_stop_a_patch(s):
    s.patch("second", diff(BETA, LINES, changed(5, "x")), "Kind: of slow\nNeedless-Since:")
    s.ok()
    assert "applied     second\n" in s.ok("--status")
